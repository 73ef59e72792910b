"""Gene tables, as HGNC, MGI, NCBI, BioMart and CELLxGENE give them."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from string import digits

from genepanel.data.reference import column_key
from genepanel.errors import GenepanelError, listing
from genepanel.genes.names import ENSEMBL, split_name
from genepanel.genes.records import GeneRecord, chromosome_name, ensembl_id
from genepanel.readers.features import SYMBOL_COLUMNS
from genepanel.readers.numbers import is_number
from genepanel.readers.table import Table, has_short_header

# The headers of each field, the best first.
HEADERS = {
    "symbol": ("approvedsymbol", "markersymbol", *SYMBOL_COLUMNS, "gene", "name"),
    "id": (
        *("ensemblgeneid", "genestableid", "ensemblid", "ensemblidsuppliedbyensembl", "ensemblaccessionid", "ensembl"),
        *("genestableidversion", "ensemblgeneidversion", "geneid", "geneids", "featureid", "id", "dbxrefs"),
    ),
    "previous": ("prevsymbol", "previoussymbols", "previoussymbol"),
    "aliases": (
        *("aliassymbol", "aliassymbols", "alias", "aliases", "synonym", "synonyms", "genesynonym", "externalsynonym"),
        *("markersynonymspipeseparated", "markersynonyms"),
    ),
    "biotype": ("locusgroup", "genetype", "genebiotype", "biotype", "typeofgene", "featuretype", "locustype"),
    "chromosome": (
        "chromosome", "chr", "chromosomescaffoldname", "chromosomename", "ensemblgenechromosome", "location"
    ),
    "length": ("transcriptlengthincludingutrsandcds", "transcriptlength", "featurelength", "length"),
    "transcript": ("transcriptstableid", "transcriptid", "ensembltranscriptid", "transcript", "txid", "txname"),
    "status": ("status",),
    "kind": ("markertype",),
}  # fmt: skip
CELLXGENE = {"id": [0], "symbol": [1], "length": [3], "biotype": [4]}
MGI_ENSEMBL = {"symbol": [1], "chromosome": [4], "id": [5], "biotype": [8]}  # MRK_ENSEMBL.rpt
TRANSCRIPT = re.compile(r"ENS[A-Z]*T\d{6}")  # beside the gene's ID in the t2g.txt of kallisto and salmon
GAPS = ("", "-", "NA", "N/A", "NaN", "null", "NULL")
MOST_TITLE_LINES = 20


def read_gene_table(table: Table) -> list[GeneRecord]:
    """A gene may have a row for each of its transcripts or aliases."""
    places, rows = _find_columns(table)
    records: dict[tuple[str, str], GeneRecord] = {}
    for cells in rows:
        found = {
            field: [cell for place in own if place < len(cells) and (cell := cells[place].strip()) not in GAPS]
            for field, own in places.items()
        }
        if record := _record(found):
            key = record.id, record.symbol  # NCBI gives some genes the same Ensembl ID
            records[key] = records[key].joined(record) if key in records else record
    return list(records.values())


def _record(cells: dict[str, list[str]]) -> GeneRecord | None:
    def first(field: str) -> str:
        return next(iter(cells.get(field, ())), "")

    def names(field: str) -> tuple[str, ...]:
        return tuple(name for cell in cells.get(field, ()) for name in re.split(r"\s*[|,;]\s*", cell) if name)

    # MGI lists withdrawn names, and loci that are not genes.
    if re.fullmatch("W|.*withdrawn", first("status"), re.I) or first("kind").lower() not in ("", "gene", "pseudogene"):
        return None
    symbol, id = split_name(first("symbol"))[0], next(filter(None, map(ensembl_id, cells.get("id", ()))), "")
    if not (symbol or id) or "_PAR_Y" in first("id"):
        return None
    return GeneRecord(
        symbol="" if ENSEMBL.fullmatch(symbol) else symbol,
        ids=(id,) if id else (),
        previous=names("previous"),
        aliases=names("aliases"),
        biotype=first("biotype"),
        chromosome=chromosome_name(first("chromosome")),
        length=_bases(first("length")),
    )


def _bases(cell: str) -> int | None:
    """No length has three decimals, so 1.930 also has a thousands separator."""
    number = re.sub(r"\D", "", cell) if re.fullmatch(r"\d{1,3}([,.'\s]\d{3})+", cell) else cell.replace(",", ".")
    return round(float(number)) if re.fullmatch(r"\d{1,9}(\.\d*)?(e\+?0?\d)?", number, re.I) else None


def _find_columns(table: Table) -> tuple[dict[str, list[int]], Iterable[list[str]]]:
    rows: Iterator[list[str]] = (cells for _, cells in table.rows())
    head = list(islice(rows, MOST_TITLE_LINES))
    for line, cells in enumerate(head):
        if places := _without_header(cells):
            return places, chain(head[line:], rows)
        keys = [column_key(cell).lstrip(digits) for cell in cells]  # MGI numbers its columns
        places = {field: [keys.index(key) for key in own if key in keys] for field, own in HEADERS.items()}
        if sum(map(bool, places.values())) > 1 and (places["symbol"] or places["id"]):
            below = head[line + 1 :]
            shift = int(has_short_header(cells, below))
            places["symbol"] = places["symbol"][:1]  # a further one may be a full name
            return {field: [place + shift for place in own] for field, own in places.items()}, chain(below, rows)
    raise GenepanelError(
        f"{table.name} is not a GTF, GFF3 or gene table: it starts with "
        f"{listing([repr(c[:30]) for c in head[0]], 4)}. A table needs a column called symbol, and another such as "
        "ensembl_gene_id or alias_symbol."
    )


def _without_header(cells: list[str]) -> dict[str, list[int]]:
    """By the place of the ID."""
    place = next((place for place, cell in enumerate(cells) if ENSEMBL.fullmatch(cell.strip())), None)
    if place == 0 and len(cells) in (4, 5) and is_number(cells[2]) and is_number(cells[3]):
        return CELLXGENE
    if place == 5 and cells[0].startswith("MGI:"):
        return MGI_ENSEMBL
    if place not in (0, 1) or len(cells) < 2:
        return {}
    symbols = [other for other, cell in enumerate(cells[:3]) if other != place and not TRANSCRIPT.match(cell)]
    return {"id": [place], "symbol": symbols[:1]}
