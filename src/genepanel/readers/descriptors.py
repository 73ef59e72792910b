"""Numbers in a matrix that describe its samples or its genes, and measure no expression."""

import re
from collections.abc import Collection, Sequence

import numpy as np
from scipy import sparse

from genepanel.data.reference import column_key, is_donor_column
from genepanel.data.values import LARGEST_LOG
from genepanel.genes.names import IDENTIFIER, WELL_KNOWN, share

SUMMARY = r"(grand|row|col)?(totals?|sums?)"
OF_GENES = re.compile(
    rf"{SUMMARY}|chr(om(osome)?)?|start|end|strand|(gene|effective)?(length|width)|entrez(gene)?(id)?|(base|row)?means?"
    r"|average|aveexpr|log2?(fc|foldchange)|p(val(ue)?|adj)|adjpval|fdr"
)
OF_SAMPLES = re.compile(
    rf"{SUMMARY}|batch|(seurat)?clusters?|labels?|celltype|donor|leiden|louvain|replicate|age|fov|index|unnamed\d+"
    r"|rowid|sex|gender|time(point)?|day|dose|slice|section|slide|field|plate|lane|condition|group|treatment|stage"
    r"|(center|centroid|global|min|max)[xyz](global|local)?(px)?|[xyz](centroid|um|global|px)|x"
    r"|(cell|nucleus)?(area|volume)|dapi|(umap|tsne)[123]|lib(rary)?size|(s|g2m)score"
    r"|n(counts?|genes?|features?|umis?|reads?)(rna|sct|bycounts)?|totalcounts|(percent|pct)(counts)?(mt|mito|ribo)"
)
# Among gene symbols, a name of several words with one of these is not a gene.
WORDS = re.compile(
    r"id|index|idx|number|clusters?|counts?|scores?|pct|percent|frac(tion)?|umis?|reads|total|batch|sample|cell|barcode"
    r"|area|volume|size|depth|factor|res|coord|pos(ition)?|time|day|dose|section|slice|slide|plate|well|prob|pc|pca|dim"
)
SYMBOL = re.compile(r"(?=.*\d|[^a-z]*$|.{1,5}$)\S{1,20}")
MOST_OFF_SCALE, LARGEST_SHARE = 10, 0.2


def is_identifier(header: str) -> bool:
    """Whether a column of this name holds names, even if they are numbers."""
    words = _words(header)
    donors = len(header) > 4 and is_donor_column(header)  # ind is a fly gene
    return donors or (len(words) > 1 and words[-1] in ("id", "index", "idx", "barcode"))


def describe_samples(names: Sequence[str], asked: Collection[str] = ()) -> np.ndarray:
    """Flags the features whose names tell them from genes. `asked` are folded names that an option gives."""
    among_genes = max(share(names, SYMBOL), share(names, IDENTIFIER)) > 0.7
    flags = np.zeros(len(names), bool)
    for place, name in enumerate(names):
        words = _words(name) if among_genes else []
        flags[place] = (
            name.casefold() in asked
            or OF_SAMPLES.fullmatch(column_key(name)) is not None
            or (len(words) > 1 and any(map(WORDS.fullmatch, words)))
            # The fly has genes called y and z, but none called x.
            or (place > 0 and flags[place - 1] and (names[place - 1] + name).casefold() in ("xy", "yz"))
            or (name.casefold() == "y" and "x" in "".join(names[place + 1 : place + 2]).casefold().split())
        )
    return flags


def _words(name: str) -> list[str]:
    return re.sub(r"(?<=[a-z]{3})(?=[A-Z])|[_. ]", " ", name).casefold().split()


def off_scale_columns(names: Sequence[str], values: sparse.csr_matrix) -> np.ndarray:
    """A mask of the few columns that are on a different scale from the rest."""
    top = values[:500]
    rows, width = top.shape

    def columns_with(condition: np.ndarray, least: float = 0) -> np.ndarray:
        return np.bincount(top.indices[condition], minlength=width) > least * rows

    with np.errstate(invalid="ignore"):
        fractional, large, negative = top.data % 1 > 0, np.abs(top.data) > LARGEST_LOG, top.data < 0
    totals = np.repeat(top.sum(1).A1, np.diff(top.indptr))
    checks = [
        (fractional, 0.5, True),
        (large, 0.5, columns_with(fractional).mean() > 0.5),
        (negative, 0.1, top.nnz < 0.95 * rows * width),  # a few genes of a dense array may be negative
    ]
    flags = columns_with(top.data > 0.49 * totals, 0.95) & (width >= 20)  # the sum of the others
    for condition, least, applies in checks:
        odd = columns_with(condition) & ~flags
        if applies and odd.sum() <= min(MOST_OFF_SCALE, LARGEST_SHARE * width):
            flags |= odd if columns_with(condition, least)[odd].all() else False
    for column in np.flatnonzero(flags).tolist():
        flags[column] = not (IDENTIFIER.fullmatch(names[column]) or WELL_KNOWN.fullmatch(names[column]))
    return flags
