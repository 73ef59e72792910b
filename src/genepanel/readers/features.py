"""Which features are genes, and what each is called."""

import re
from collections import Counter

import numpy as np
import pandas as pd

from genepanel.readers.reference import Genes
from genepanel.readers.table import MISSING, column_key

ENSEMBL = re.compile(r"(ENS[A-Z]*G\d{6,}|WBGene\d+|FBgn\d+)(\.\d+)?(_PAR_Y)?", re.IGNORECASE)
PROBE = re.compile(r"\d+(_[a-z])?_(at|st)|ILMN_\d+|A_\d+_P\d+")

SYMBOL_COLUMNS = (
    *("featurename", "genesymbol", "genesymbols", "symbol", "symbols", "hgncsymbol", "mgisymbol"),
    *("genename", "genenames", "geneshortname", "externalgenename", "prgenesymbol"),
)
# These hold symbols in some files, and prose or IDs in others.
VAGUE_COLUMNS = ("gene", "genes", "name", "description", "features")
ID_COLUMNS = ("geneids", "geneid", "ensemblid", "ensemblgeneid", "ensembl", "featureid", "accession", "id")

NOT_GENES_BY_NAME = {
    "spike-ins": r"ERCC[-_.]\d{5}.*|SIRV\d+",
    "blanks": r"blank[-_. ]?\d+",
    "control probes": (
        r"(NegPrb|Negative|SystemControl|FalseCode)[-_]?\d+|AFFX-.*"
        r"|(NegControl(Probe|Codeword)|(Unassigned|Deprecated)Codeword|Intergenic_Region|antisense)_.*"
    ),
    "antibodies": r".*[-_]TotalSeq[-_]?[ABC]",
    "peaks": r"chr\w+[:-]\d+-\d+",
    "summary rows": (
        r"__(no_feature|ambiguous|too_low_aQual|not_aligned|alignment_not_unique)"
        r"|N_(unmapped|multimapping|noFeature|ambiguous)|(grand )?totals?|sum"
    ),
}
# A column of this name may hold biotypes instead, so only known kinds are dropped.
TYPE_COLUMNS = ("featuretypes", "featuretype", "featurebiotype", "modality")
NOT_GENES_BY_TYPE = {
    "spike-ins": r"spike-?in",
    "blanks": r"blank codeword",
    "control probes": r"negative control .*|(unassigned|deprecated) codeword|genomic control",
    "antibodies": r"antibody capture|protein expression|adt",
    "peaks": r"peaks?|atac",
    "other features": r"(crispr guide|multiplexing|antigen) capture|custom",
}


def name_genes(features: pd.DataFrame) -> Genes:
    """Symbols and IDs side by side, from a table indexed by the file's own feature names."""
    index = _text(features.index)
    columns = {column_key(str(name)): _text(values) for name, values in features.items()}
    symbols = next((columns[key] for key in SYMBOL_COLUMNS if key in columns and _any_text(columns[key])), None)
    if symbols is None and _share(index, f"{ENSEMBL.pattern}|{PROBE.pattern}|\\d+") > 0.5:
        vague = (columns[key] for key in VAGUE_COLUMNS if key in columns and not columns[key].equals(index))
        symbols = next((c for c in vague if _any_text(c) and _share(c, r"\S{0,25}") > 0.9), None)
    names = index if symbols is None else symbols.where(~symbols.str.lower().isin(MISSING), index)

    sources = [index, *(columns[key] for key in ID_COLUMNS if key in columns)]
    ids = next((source for source in sources if _share(source, ENSEMBL.pattern) > 0.5), None)
    if ids is None:
        row_numbers = isinstance(features.index, pd.RangeIndex)
        others = sources[1:] if symbols is None or row_numbers or index.equals(names) else sources
        ids = others[0] if others else pd.Series("", index.index)
    return Genes(names.to_numpy(object), ids.to_numpy(object))


def find_genes(features: pd.DataFrame, genes: Genes) -> tuple[np.ndarray, dict[str, int]]:
    """The columns that are genes, and a count of the others by kind."""
    evidence = [(_text(features.index), NOT_GENES_BY_NAME), (pd.Series(genes.names), NOT_GENES_BY_NAME)]
    evidence += [
        (_text(values), NOT_GENES_BY_TYPE) for name, values in features.items() if column_key(str(name)) in TYPE_COLUMNS
    ]
    kinds = np.where(genes.names == "", "unnamed features", "").astype(object)
    for text, patterns in evidence:
        for kind, pattern in patterns.items():
            kinds[text.str.fullmatch(f"(?:{pattern})", case=False).to_numpy(bool)] = kind
    return np.flatnonzero(kinds == ""), dict(Counter(kinds[kinds != ""]))


def _text(values: pd.Series | pd.Index) -> pd.Series:
    gaps = np.asarray(pd.isna(values))
    cells = zip(values.tolist(), gaps, strict=True)
    return pd.Series(["" if gap else " ".join(str(value).split()) for value, gap in cells], dtype=object)


def _share(text: pd.Series, pattern: str) -> float:
    return float(text.str.fullmatch(f"(?:{pattern})", case=False).mean()) if len(text) else 0.0


def _any_text(text: pd.Series) -> bool:
    return bool((~text.str.lower().isin(MISSING) & ~text.str.isdigit()).any())
