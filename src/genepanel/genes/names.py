"""Gene names as pipelines, R and spreadsheets leave them, and the symbols and IDs within."""

import re
from collections.abc import Iterable, Sequence
from datetime import date, timedelta

from genepanel.errors import listing

ENSEMBL = re.compile(r"(ENS[A-Z]*G\d{6,}|WBGene\d+|FBgn\d+)(\.\d+)?(_PAR_Y)?", re.I)
IDENTIFIER = re.compile(rf"{ENSEMBL.pattern}|\d+(_[a-z])?_(at|st)|ILMN_\d+|A_\d+_P\d+|[NX][MR]_[\d.]+|ENS\w+", re.I)
WELL_KNOWN = re.compile(
    r"(RP[LS]\d+|SLC\d+A\d+|Z(NF|FP)\d+|CD(79|3|8|1)[A-G]|COL\d+A\d|TMEM\d+|S100A\d+|CX?C[LR]\d+|KCN[A-Z]\d+"
    r"|MT[-.:]\w+|HLA[-.]\w+|SOX\d+|FOX[A-Z]\d|GAD[12]|C\d+orf\d+|ACTB|GAPDH|MALAT1|TP53|NKG7|LYZ|MS4A\d+"
    r"|(RP[LS]|UNC|COL)[-.]\d+)[A-Z]?",
    re.I,
)
GENOME = (
    r"(?:GRC[a-z]\d+[a-z]?|(?:m?Rat[A-Z]+|Rnor_?|Mmul_?|Sscrofa|BDGP|WBcel|TAIR)\d+(?:\.\d+)?|CHM13"
    r"|(?:hg|mm|rn|dm|ce|danRer|galGal)\d\d?|(?i:human|mouse))"
    r"(?:[-_.](?:20\d\d[-.]A|\d\.\d\.\d|pre_?m(?i:rna)))*"  # as 10x names its references
)
_ID = r"(?P<id>(?i:ENS[A-Z]*G\d{6,}|WBGene\d+|FBgn\d+)(?:\.\d+)?)"
_WITH_GENOME = re.compile(rf"(?:{GENOME})[-_.]+(?P<before>.{{2,}}|[a-z])|(?P<after>.+?)[-_]+(?:{GENOME})")
_WITH_ID = (
    re.compile(rf"(?P<symbol>.+?)[-_.|:; (]+{_ID}\)?"),
    re.compile(rf"{_ID}(?!_PAR_Y)(?:[-_|:; (]+|\.(?=\D))(?P<symbol>[^|]+?)\)?(?:\|.*)?"),
    re.compile(r"(?P<symbol>[A-Za-z][^|\s]*)(?:\|| \()(?P<id>\d+|[NX][MR]_[\d.]+|ENST[\d.]+)(?:\)|\|.*)?"),
    re.compile(r"(?P<symbol>.+)__chr\w+(?P<id>)"),
)
# A dot before a digit may be a version, as in AL627309.1, outside these families and the worm's names.
_HYPHEN_AS_DOT = re.compile(
    r"(\w+)\.(?=[A-Za-z]\w*$)|((?i:NKX\d|KRTAP\d+|IG[HKL][VDJ]\d+D?|TR[ABDG][VJ]\d+|H[1-4]|MIR\d+|RNU\d+)|[a-z]{3,4}"
    r"|RP\d+|CT[A-D])\.(?=\d)"
)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)"
_DATE = re.compile(
    rf"X?\d{{1,2}}[-/. ]+{_MONTH}([-/. ]\d{{2,4}})?|{_MONTH}[-/ ]\d{{2}}"
    r"|\d{4}-\d\d-\d\d([ T][\d:]+)?|\d{1,2}[/.]\d{1,2}[/.]\d{2,4}",
    re.I,
)
NO_SYMBOL = re.compile(rf"{IDENTIFIER.pattern}|\d+", re.I)


def share(names: Sequence[str], pattern: re.Pattern[str]) -> float:
    spread = names[:: 1 + len(names) // 5000]
    return sum(pattern.fullmatch(name) is not None for name in spread) / max(len(spread), 1)


def split_name(written: str) -> tuple[str, str]:
    """The symbol and the ID in a name such as GRCh38_NKG7 or NKG7_ENSG00000105374. The ID may be empty."""
    if written.isalnum():
        return written, ""
    if genome := _WITH_GENOME.fullmatch(written):
        written = genome["before"] or genome["after"]
    joined = next((match for pattern in _WITH_ID if (match := pattern.fullmatch(written))), None)
    return (joined["symbol"], joined["id"]) if joined else (written, "")


def genomes(written: Iterable[str]) -> list[str]:
    """The species prefixes of the names."""
    marked = (name for name in written if _WITH_GENOME.fullmatch(name))
    return sorted({match[0] for name in marked if (match := re.search(GENOME, name))})


def holds_known_genes(names: Sequence[str]) -> bool:
    """Two families, since one (CD8A, CD8B) could as well name sorted samples."""
    symbols = (split_name(name)[0] for name in names[:60_000])
    return len({symbol[:2].upper() for symbol in symbols if WELL_KNOWN.fullmatch(symbol)}) >= 2


def without_r_dots(names: list[str]) -> list[str]:
    """R writes HLA-DRA as HLA.DRA and 7SK as X7SK when genes become columns. It then leaves no hyphen at all."""
    if any("-" in name or name[:1].isdecimal() for name in names) or not holds_known_genes(names):
        return names
    return [re.sub(r"^X(?=\d\w*[A-Za-z])", "", _with_hyphen(name)) for name in names]


def _with_hyphen(name: str) -> str:
    """Clones and the worm's genes may have a true dot further on."""
    match = _HYPHEN_AS_DOT.match(name)
    return name.replace(".", "-", 1 if re.match(r"RP\d|CT[A-D]\.|[a-z]", name) else -1) if match else name


def loose_name(name: str) -> str:
    """What is left of a name after any change of case, spacing or punctuation, and without a version or an ID."""
    key = "".join(split_name(name.strip())[0].split()).casefold()
    if ENSEMBL.fullmatch(key):
        return key.partition(".")[0]
    return re.sub(r"^x(?=\d)", "", re.sub(r"[^\w/]|_", ".", key))


def find_dates(names: Sequence[str]) -> list[str]:
    """Names that a spreadsheet turned into dates, such as MARCH1 or SEPT2, or into date serial numbers."""
    numbers = [name for name in names if name.isdecimal()]
    serials = set(filter(_is_serial_of_gene, numbers))
    serials = serials if len(numbers) < len(names) and 2 * len(serials) > len(numbers) else set()
    return [name for name in names if name in serials or _DATE.fullmatch(name)]


def _is_serial_of_gene(number: str) -> bool:
    if len(number) != 5 or not 36_000 < int(number) < 55_000:
        return False
    day = date(1899, 12, 30) + timedelta(int(number))
    return day.day <= 15 and day.month in (2, 3, 4, 9, 10, 11, 12)


def date_advice(names: Sequence[str]) -> str:
    if dates := find_dates(names):
        return (
            f" A spreadsheet has turned gene names into dates ({listing(dates, 3)}). This happens to names such as "
            "MARCH1 and SEPT2. Type them again in a column formatted as text."
        )
    return ""
