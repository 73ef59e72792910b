"""Which features are genes, and what each is called."""

import re

import numpy as np
import pandas as pd

from genepanel.data.groups import MISSING
from genepanel.data.reference import column_key
from genepanel.genes.features import Genes
from genepanel.genes.names import ENSEMBL, NO_SYMBOL, holds_known_genes, share, split_name, without_r_dots

SYMBOL_COLUMNS = (
    *("featurename", "genesymbol", "genesymbols", "symbol", "symbols", "hgncsymbol", "mgisymbol"),
    *("genename", "genenames", "geneshortname", "externalgenename", "prgenesymbol"),
)
# These hold symbols in some files, and prose or IDs in others.
VAGUE_COLUMNS = re.compile(r".*(gene|symbol|name).*|description|features|index")
ID_COLUMNS = ("geneids", "geneid", "ensemblid", "ensemblgeneid", "ensembl", "featureid", "accession", "id")
FLY_GENES = ("na", "nan")

# Seurat writes a hyphen for each underscore.
NOT_GENES_BY_NAME = {
    "spike-ins": r"ERCC[-_.]\d{5}.*|SIRV\d+",
    "blanks": r"blank[-_. ]?\d+",
    "control probes": (
        r"(NegPrb|Negative|SystemControl|FalseCode)[-_]?\d+|AFFX[-.].*"
        r"|(NegControl(Probe|Codeword)|(Unassigned|Deprecated)Codeword|Intergenic.Region|antisense)[-_].*"
    ),
    "antibodies": (
        r".*[-_.]Total[-_.]?Seq[-_.]?[ABC]|.*[|.-]pAbO|(ADT|CITE|HTO|prot)[_:].+|(?-i:ADT|CITE|HTO)-.+|.+[-_.](ADT|CITE|PROT|HTO)"
        r"|(anti|adt|ab)[-_. ](human[-_. ]|mouse[-_. ])?CD\d.*|CD\d\w*[-_. ](protein|antibody|ab)"
        r"|HTO[-_.]?\d+|Hashtag.+|.*IgG\d?[abk]?[-_. ].*(control|ctrl|isotype).*"
    ),
    "peaks": r"chr\w+[:_.-]\d+[-_.]\d+",
    "summary rows": (
        r"__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
        r"|N_(unmapped|multimapping|noFeature|ambiguous)"
    ),
}
# A column of this name may hold biotypes instead, so only known kinds are dropped.
TYPE_COLUMNS = ("featuretypes", "featuretype", "featurebiotype", "modality", "type", "assay")
NOT_GENES_BY_TYPE = {
    "spike-ins": r"spike-?in",
    "blanks": r"blank ?codeword|blanks?",
    "control probes": r"negative control .*|(unassigned|deprecated) codeword|genomic control|control ?(probe|codeword)",
    "antibodies": r"antibody capture|protein expression|antibod(y|ies)|adt|ab|prot(ein)?|cite|hto",
    "peaks": r"peaks?|atac",
    "other features": r"(crispr guide|multiplexing|antigen) capture|custom|chromvar|prediction\.score.*|airr",
}
DECLARED_GENE = "Gene Expression"


def name_genes(features: pd.DataFrame) -> Genes:
    """Symbols and IDs side by side, from a table indexed by the file's own feature names."""
    index = as_text(features.index)
    texts = {name: values for name, values in features.items() if values.dtype.kind not in "fb"}
    columns = {column_key(str(name)): as_text(values) for name, values in texts.items()}
    labels, inner_ids = _split(index)
    symbols = _symbol_column(labels, columns)
    if symbols is None:
        names = labels
    else:
        symbols, symbol_ids = _split(symbols)
        names = [label if gap else symbol for label, symbol, gap in zip(labels, symbols, _gaps(symbols, labels))]  # noqa: B905
        inner_ids = [own or other for own, other in zip(inner_ids, symbol_ids, strict=True)]

    listed = [_split(columns[key])[0] for key in ID_COLUMNS if key in columns]
    ids = next((ids for ids in (labels, *listed, *columns.values()) if share(ids, ENSEMBL) > 0.5), None)
    if ids is None:
        own = symbols is not None and labels != names and not isinstance(features.index, pd.RangeIndex)
        ids = labels if own else next(iter(listed), inner_ids)
    return Genes(np.array(without_r_dots(names), object), np.array(ids, object))


def _split(written: list[str]) -> tuple[list[str], list[str]]:
    parts = list(map(split_name, written))
    return [symbol for symbol, _ in parts], [id for _, id in parts]


def _symbol_column(labels: list[str], columns: dict[str, list[str]]) -> list[str] | None:
    """A column with a symbol header. Next to IDs, also a column of well-known genes, or at least of short words."""
    worded = {
        key: cells
        for key, cells in columns.items()
        if any(cell.lower() not in MISSING and not NO_SYMBOL.fullmatch(split_name(cell)[0]) for cell in cells)
    }
    found = [worded[key] for key in SYMBOL_COLUMNS if key in worded]
    if not found and share(labels, NO_SYMBOL) > 0.5:
        short = {key: cells for key, cells in worded.items() if share(cells, re.compile(r"\S{0,25}")) > 0.9}
        found = [cells for cells in short.values() if holds_known_genes(cells)]
        found += [c for key, c in short.items() if VAGUE_COLUMNS.fullmatch(key) and 2 * len(set(c)) > sum(map(bool, c))]
    return next(iter(found), None)


def _gaps(symbols: list[str], labels: list[str]) -> list[bool]:
    """Text for a missing value repeats, and no vertebrate in Ensembl has a gene called nan."""
    genes = {gene for gene in FLY_GENES if symbols.count(gene) == 1 and labels[symbols.index(gene)][:3] != "ENS"}
    return [symbol.lower() in MISSING and symbol not in genes for symbol in symbols]


def feature_kinds(features: pd.DataFrame, genes: Genes) -> np.ndarray:
    """For each feature that is not a gene, its kind, from its name or the file's feature type."""
    evidence = [(written, NOT_GENES_BY_NAME) for written in (as_text(features.index), genes.names)]
    evidence += [(types, NOT_GENES_BY_TYPE) for types in declared_types(features)]
    kinds = np.where(genes.names == "", "unnamed features", "").astype(object)
    for texts, patterns in evidence:
        any_kind = re.compile("|".join(patterns.values()), re.I)
        found = {text: kind_of(text, patterns) for text in set(texts) if any_kind.fullmatch(text)}
        kinds = np.array([found.get(text, kind) for text, kind in zip(texts, kinds, strict=True)], object)
    return kinds


def kind_of(text: str, patterns: dict[str, str]) -> str:
    return next((kind for kind, pattern in patterns.items() if re.fullmatch(pattern, text, re.I)), "")


def declared_types(features: pd.DataFrame) -> list[list[str]]:
    return [as_text(values) for name, values in features.items() if column_key(str(name)) in TYPE_COLUMNS]


def as_text(values: pd.Series | pd.Index) -> list[str]:
    cells = zip(values.tolist(), np.asarray(pd.isna(values)), strict=True)
    return ["" if gap else " ".join(str(value).split()) for value, gap in cells]
