"""Genes that are excluded by default, and genes that get a caution.

`levels` is types × genes: mean counts, or de-logged means for a log reference. It is None for other values. Genes
are then assessed by their names only.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from genepanel.data.profiles import Profiles, quantiles_by_gene
from genepanel.genes.features import Genes
from genepanel.genes.names import find_dates
from genepanel.genes.records import MITOCHONDRIAL, GeneRecord


def _whole_names(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


# Whole names, so that RPS6KA1, RPS6KB1, RPS19BP1 and the like stay candidates.
MITOCHONDRIAL_OR_RIBOSOMAL = _whole_names(
    r"MT[-:._].+|(MT)?(ND[1-6]|ND4L|CYTB|ATP[68])|COX[123]|MT(CO[123]|CYB|RNR[12])",  # farm animals have no prefix
    r"NDUO-[1-6]|NDFL-4|CTC-[123]|CTB-1|ATP-6|MTCE\.\d+|ATMG\d+|Q0\d{3}|COB|OLI1",  # worm, Arabidopsis, yeast
    r"RP[LS]\d+[AXY]?\d?L?|RP[LS]\d+A?[AB]|RP[LS]-\d+(\.\d)?|RLA-[012]|RPLP[012]|RPSA|RPL22L1|MALAT1",
)
SEX = _whole_names(
    "XIST|TSIX|SRY|UTY|ZFY[12]?|DDX3Y|EIF1AY|EIF2S3Y|KDM5D|JARID1D|NLGN4Y|PCDH11Y|PRKY|RPS4Y[12]|TBL1Y|TMSB4Y",
    r"TXLNGY|CYORF15[AB]|UBA1Y|USP9Y|AMELY|TTTY\d+[A-Z]?|TSPY\d+|RBMY\w*|DAZ[1-4]|LNCRNA:ROX[12]|ROX[12]",
)
CLONE_OR_PREDICTED = _whole_names(
    r"[A-Z]{2}\d{6}(\.\d+)?|[A-Z]\d{5}\.\d+",  # GenBank accessions. The worm's F23H11.5 and B0303.14 are true genes.
    r"(RP\d{1,2}|CT[A-D]|CH\d+|GS1|KB|LA16C|LL\w+NC\d+|XX\w*|WI2)-\w*\d\w*\.\d+",  # clone libraries
    r"GM\d{3,}|LOC\d+|LINC\d+|\w+\dRIK\d?|(SI|ZGC):.+",
)
# The immediate-early and heat-shock genes that warm dissociation induces (van den Brink 2017, O'Flanagan 2019).
DISSOCIATION_STRESS = _whole_names(
    "FOSB?|JUN[BD]?|EGR1|ATF3|IER[23]|DUSP1|ZFP36|NR4A1|BTG2|PPP1R15A|SOCS3",
    "HSPA1[AB]|HSPA[68]|HSP90A[AB]1|HSP[BEH]1|DNAJ[AB]1",
)
HAEMOGLOBIN = _whole_names(r"HB[ABDMZ]|HB[AEGQ][12]|HB[AB]-\w+")
IMMUNOGLOBULIN = _whole_names(r"IGH[ADEGM]\d?[ABC]?|IG[KL]C\d?|IG[HKL][VJ]\d.*|IGLL5")

FEWEST_GENES = 200  # a smaller table is a chosen pool, or no expression at all, and has no typical gene
BRIGHTEST = 0.015  # the share of genes that may count as bright
MARKER_FOLD = 12  # a gene that rises this much in some type is a marker, however bright elsewhere
SKEW = 10
DIM_SHARE, MOST_DIM = 1e-4, 0.75  # of a cell's molecules, and of the genes
BRIGHT_SHARE, CROWDING_SHARE = 0.02, 0.1  # of a cell's molecules
SHORT_TRANSCRIPT = 600  # bases
ROOM_TO_CHOOSE = 2  # candidates for each place in the panel


@dataclass(frozen=True)
class Rule:
    description: str
    """Follows a count of genes."""
    genes: np.ndarray
    """For each gene, whether the rule leaves it out."""
    spare: int = 1
    """The rule applies only if it leaves this many candidates for each panel slot."""


def matching(pattern: re.Pattern[str], names: Sequence[str]) -> np.ndarray:
    return np.array([pattern.fullmatch(name) is not None for name in names], bool)


def bright_everywhere(levels: np.ndarray) -> np.ndarray:
    """Among the brightest genes in nine types of ten, and a marker of none."""
    if levels.shape[1] < FEWEST_GENES:
        return np.zeros(levels.shape[1], bool)
    # Shares, or every gene would seem to mark the largest cells. Not the minimum, as platelets lack even EEF1A1.
    floor, peak = quantiles_by_gene(levels, [0.1, 1], levels.sum(1).clip(1e-12))
    bright = floor > max(np.quantile(floor, 1 - BRIGHTEST), np.median(peak))
    # Expression spans orders of magnitude. In a table that does not, such as pixels, nothing stands out.
    return bright & (peak < MARKER_FOLD * floor) & (peak.max() > SKEW * np.median(peak))


def too_dim(levels: np.ndarray) -> np.ndarray:
    """Under one in 10,000 of a typical cell's molecules, even in the gene's highest type."""
    if levels.shape[1] < FEWEST_GENES:
        return np.zeros(levels.shape[1], bool)
    peak = levels.max(0)
    return peak < min(DIM_SHARE * np.median(levels.sum(1)), np.quantile(peak, MOST_DIM))


def default_rules(genes: Genes, levels: np.ndarray | None, responsive: np.ndarray, molecules: bool) -> list[Rule]:
    """The rules, highest priority first. `responsive` flags the genes that respond to the condition.

    `molecules` says whether the levels count molecules. Microarray intensities do not.
    """
    housekeeping, dates, sex, predicted, stress = _by_name(tuple(genes.symbols))
    chromosomes = np.array([record.chromosome for record in genes.records], object)
    rules = [
        Rule("mitochondrial, ribosomal-protein or MALAT1 genes", housekeeping | (chromosomes == MITOCHONDRIAL)),
        Rule("genes with dates for names", dates),
        Rule("sex genes", (sex | (chromosomes == "Y")) & ~responsive),
        Rule("pseudogenes", np.array([record.is_pseudogene for record in genes.records], bool)),
        Rule("genes with clone or predicted names", predicted),
        Rule("dissociation-stress genes", stress & ~responsive),
    ]
    if levels is not None:
        rules.append(Rule("genes that are bright in all cell types", bright_everywhere(levels), ROOM_TO_CHOOSE))
    if levels is not None and molecules:
        rules.append(Rule("genes too dim to detect", too_dim(levels), ROOM_TO_CHOOSE))
    return rules


@lru_cache(1)  # every fold asks about the same names
def _by_name(names: tuple[str, ...]) -> tuple[np.ndarray, ...]:
    patterns = MITOCHONDRIAL_OR_RIBOSOMAL, SEX, CLONE_OR_PREDICTED, DISSOCIATION_STRESS
    housekeeping, sex, predicted, stress = (matching(pattern, names) for pattern in patterns)
    return housekeeping, np.isin(names, find_dates(names)), sex, predicted, stress


def apply_rules(
    rules: Sequence[Rule], candidates: np.ndarray, asked: np.ndarray, places: int
) -> tuple[dict[str, np.ndarray], list[str]]:
    """The candidates that each rule excludes, and notes on the rules that were applied or skipped.

    `candidates` and `asked` are masks. A default never excludes a gene that the user named.
    """
    left_out, notes = {}, []
    for rule in rules:
        broken = candidates & rule.genes & ~asked
        if not broken.any():
            continue
        if (candidates & ~broken).sum() >= rule.spare * places:
            left_out[rule.description], candidates = broken, candidates & ~broken
        else:
            notes.append(
                f"Kept as candidates, because too few other genes are left: {_counted(broken, rule.description)}."
            )
    if left_out:
        counted = "; ".join(_counted(genes, rule) for rule, genes in left_out.items())
        notes.insert(0, f"Excluded by default: {counted}. To allow them, give select --keep-abundant.")
    return left_out, notes


def singular(description: str) -> str:
    return re.sub(r"\b(gene|pseudogene|name|date)s\b", r"\1", description).replace("that are", "that is")


def _counted(genes: np.ndarray, description: str) -> str:
    return f"{genes.sum():,} {singular(description) if genes.sum() == 1 else description}"


def cautions(names: Sequence[str], profiles: Profiles, panel: Sequence[int], by_name: bool = True) -> list[list[str]]:
    """The cautions for each gene of the panel. `names` and `profiles` cover all genes.

    Paralogues are guessed `by_name` where no sequence was compared.
    """
    chosen = [names[gene] for gene in panel]
    doubts = {
        "haemoglobin: often contamination from red blood cells": matching(HAEMOGLOBIN, chosen),
        "immunoglobulin: often contamination from plasma cells": matching(IMMUNOGLOBULIN, chosen),
    }
    found = [[doubt for doubt, genes in doubts.items() if genes[place]] for place in range(len(panel))]
    if (levels := profiles.levels) is not None and profiles.cells.single_cell:
        bright, dim, typical = _bright(levels), too_dim(levels), np.median(levels.sum(1))
        for own, gene in zip(found, panel, strict=True):
            peak, group = levels[:, gene].max(), profiles.groups.names[levels[:, gene].argmax()]
            level = f" ({peak:,.{0 if peak >= 10 else 2}f} counts per cell in {group})" * bool(profiles.cells.counts)
            if bright[gene] and peak > CROWDING_SHARE * typical:
                own.append(f"very bright{level}: optical crowding is likely")
            elif bright[gene]:
                own.append(f"bright{level}: may cause optical crowding")
            elif dim[gene]:
                own.append(f"dim{level}: may not be detected")
    for doubts_of_gene, relatives in zip(found, close_paralogues(chosen), strict=True):
        if relatives and by_name:
            doubts_of_gene.append(f"name similar to {' and '.join(relatives)}: probes may bind a close paralogue")
    return found


def record_cautions(record: GeneRecord, vendor_list: bool, sites_counted: bool) -> list[str]:
    doubts = {
        f"short: {record.length} bases leave room for few probes": 0 < (record.length or 0) < SHORT_TRANSCRIPT
        and not sites_counted,
        "pseudogene: probes may bind its parent gene": record.is_pseudogene,
        "not in the vendor's list": vendor_list and not record.vendor_symbol,
    }
    return [doubt for doubt, holds in doubts.items() if holds]


# With no sequences to compare, names are used. Most numbered families (CD4 and CD14, S100A4 and S100A8) are far apart
# in sequence, so a shared stem counts only before a last letter, an L for "like", or in these recent duplications.
_DUPLICATED = _whole_names(
    r"(HLA-)[ABC]|(HLA-D[PQR][AB])\d?|(H2-)[DKQ]\d+|(IFITM)[123]|(MT)[12][A-X]?|(TUBA)\d[A-C]?|(TUBB)\d?[AB]?",
    r"(ACT)(?:[ACG][12]|B)|(HBA)(?:[12]|-A\d)|(HB)(?:[BD]|B-B\w+)|(HBG)[12]|(IGH[AG])\d[ABC]?|(IGLC)\d|(TR[BG]C)[12]",
    r"(XCL)[12]|(CXCL)[123]|(SAA)[12]|(CALM)[123]|(TPS)(?:AB1|B2)|(LY6C)[12]",
)
_LETTERED = _whole_names(r"((?!CD\d)[A-Z]{3,}\d+)(?:[A-C]|L\d)?")


def close_paralogues(names: Sequence[str]) -> list[list[str]]:
    """For each name, the others that it probably shares much of its sequence with."""
    stems = [_stem(name) for name in names]
    families: dict[str, list[str]] = {}
    for name, stem in zip(names, stems, strict=True):
        families.setdefault(stem, []).append(name)
    return [[other for other in families[stem] if other != name] for name, stem in zip(names, stems, strict=True)]


def _stem(name: str) -> str:
    match = _DUPLICATED.fullmatch(name) or _LETTERED.fullmatch(name)
    return (next(filter(None, match.groups())) if match else name).upper()


def _bright(levels: np.ndarray) -> np.ndarray:
    if levels.shape[1] < FEWEST_GENES:
        return np.zeros(levels.shape[1], bool)
    # In a pool of a few hundred genes, many hold a fiftieth of some type's counts.
    peak = levels.max(0)
    crowding = peak > max(BRIGHT_SHARE * np.median(levels.sum(1)), np.quantile(peak, 1 - BRIGHTEST))
    return crowding | bright_everywhere(levels)
