"""From a file's matrices to the one that is used: its genes, and what its values are."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from genepanel.data.matrix import ColumnSubset, MemoryMatrix, peek
from genepanel.data.reference import Features, Reference, column_key
from genepanel.data.values import DESCRIPTIONS, Verdict, judge_values, on_one_scale
from genepanel.errors import GenepanelError, listing, suggestion
from genepanel.genes.features import Genes
from genepanel.genes.names import genomes
from genepanel.limits import MOST_FEATURES, MOST_SAMPLES, check_limit
from genepanel.messages import Messages
from genepanel.options import ReadOptions
from genepanel.readers import descriptors
from genepanel.readers.features import (
    DECLARED_GENE,
    NOT_GENES_BY_TYPE,
    as_text,
    declared_types,
    feature_kinds,
    kind_of,
    name_genes,
)
from genepanel.readers.layer import Layer
from genepanel.readers.numbers import is_number
from genepanel.readers.orientation import Hints, orient

RAW_COUNTS = re.compile(r"(.*/)?(raw|umi|expected)?[-_. ]?counts?([-_. ]?raw)?", re.I)
MAIN_ASSAY = re.compile(r"rna|gex|gene.?expression|spatial|xenium|vizgen|nanostring|originalexp|table", re.I)
PARTIAL, EMPTY = "a part of the counts", "nothing"
FLAWS_BY_NAME = {
    PARTIAL: r"(.*/)?((un)?spliced|ambiguous|spanning|nascent|mature|exon|intron|(un)?labell?ed|new$|old$).*",
    "corrected values": (
        r"(.*/)?(M[su]|fit_.*)|(.*[/_.])?sct([/_.].*)?|(?!.*uncorrected).*(corrected|integrated|imputed|denoised|smooth"
        r"|magic|scvi|soup|decontx|cellbender|ambient|downsampl|velocity|binned).*"
    ),
}
DESCRIPTORS = "sample descriptors"


@dataclass(frozen=True)
class _Candidate:
    layer: Layer
    genes: Genes
    """The names of all features."""
    kinds: np.ndarray
    """For each feature, what it is if it is no gene."""
    seen: sparse.csr_matrix
    verdict: Verdict
    of_genes: list[str]
    """The columns of a table that were taken to describe its genes, and not for samples."""
    flaw: str = ""

    @property
    def columns(self) -> np.ndarray:
        return np.flatnonzero(self.kinds == "")

    @property
    def assay(self) -> str:
        return self.layer.name.rpartition("/")[0]

    def rank(self) -> tuple[object, ...]:
        """Lowest is best. A flawed matrix is better only than scaled values."""
        kind, name = self.verdict.kind, self.layer.name
        order = 5 if self.flaw == EMPTY else 3 if self.flaw else {"counts": 0, "log": 1, "linear": 2, "scaled": 4}[kind]
        whole, main = np.array_equal(self.seen.data, self.seen.data.round(), equal_nan=True), name.split("/")[-1] == "X"
        claims = (RAW_COUNTS.fullmatch(name), whole, self.verdict.proved, main, "count" in name.lower())
        return order, kind != "counts", "unspliced" in name, -len(self.columns), [not claim for claim in claims]

    def __str__(self) -> str:
        return f"{self.layer.name} holds {self.flaw or DESCRIPTIONS[self.verdict.kind]} of {len(self.columns):,} genes"


def choose_layer(
    layers: Sequence[Layer], source: str, options: ReadOptions, hints: Hints, messages: Messages
) -> Reference:
    """Raw counts if there are any, else logs, else what there is. `--values` takes the best of its kind."""
    if not layers:
        raise GenepanelError(f"{source} holds no expression matrix: it has no X, raw or layer.")
    examined = [_examine(layer, source, hints) for layer in _named(layers, source, options.layer)]
    if not (candidates := [one for one in examined if len(one.columns)]):
        found = ", ".join(f"{count:,} {kind}" for kind, count in Counter(examined[0].kinds).items())
        raise GenepanelError(
            f"{source} holds no genes ({found or 'no features at all'}). Give a gene expression matrix."
        )
    candidates = [replace(one, flaw=_flaw(one, candidates)) for one in _of_one_assay(candidates, source)]
    asked = options.values
    best = min([one for one in candidates if one.verdict.kind == asked] or candidates, key=_Candidate.rank)
    if not options.withheld:  # with test cells, only the others may decide
        on_one_scale(best.seen, source)
    if asked and not best.verdict.allows(asked):
        raise GenepanelError(
            f"--values {asked} matches no matrix of {source}: {listing(candidates)}. Remove the option."
        )
    if best.verdict.in_doubt and not asked:
        raise GenepanelError(
            f"cannot tell whether {source} holds fractional counts or {DESCRIPTIONS[best.verdict.kind]}. Give "
            f"--values counts or --values {best.verdict.kind}."
        )
    if best.flaw not in ("", EMPTY):
        messages.warn(
            f"In {source}, {best.layer.name} holds {best.flaw}. Use the complete raw counts if you have them."
        )
    others = "; ".join(str(one) for one in candidates if one is not best)
    reference = _as_reference(
        best, source, others or ("named by --layer" if options.layer else "the only one"), messages
    )
    return replace(reference, values=asked or reference.values)


def _named(layers: Sequence[Layer], source: str, wanted: str | None) -> Sequence[Layer]:
    """RNA/counts matches its whole name, or either part."""
    if wanted is None or (wanted == "X" and len(layers) == 1):
        return layers
    found = [one for one in layers if one.name == wanted] or [one for one in layers if wanted in one.name.split("/")]
    if not found:
        names = [layer.name for layer in layers]
        raise GenepanelError(f"--layer {wanted} is not a matrix of {source}. {suggestion(wanted, names)}")
    return found


def _of_one_assay(candidates: list[_Candidate], source: str) -> list[_Candidate]:
    assays = list(dict.fromkeys(one.assay for one in candidates))
    main = [assay for assay in assays if MAIN_ASSAY.fullmatch(assay.split("/")[-1])]
    main = main or [assay for assay in assays if not kind_of(assay, FLAWS_BY_NAME)] or assays[:1]
    if len(main) > 1:
        raise GenepanelError(f"{source} holds several expression matrices ({listing(main)}). Choose one with --layer.")
    return [one for one in candidates if one.assay == main[0]]


def _examine(layer: Layer, source: str, hints: Hints) -> _Candidate:
    if layer.matrix.shape != (len(layer.samples), len(layer.features)):
        raise GenepanelError(
            f"{source} is inconsistent: {layer.name} is {layer.matrix.shape[0]:,} × {layer.matrix.shape[1]:,}, but "
            f"the file lists {len(layer.samples):,} cells and {len(layer.features):,} features. Export it again."
        )
    layer = orient(layer, source, hints)
    layer, of_genes = (layer, []) if layer.declared else _without_gene_descriptors(layer)
    check_limit(source, len(layer.samples), MOST_SAMPLES)
    check_limit(source, len(layer.features), MOST_FEATURES)
    if not len(layer.samples):
        raise GenepanelError(f"{source} holds no cells or samples.")
    genes = name_genes(layer.features)
    kinds = _kinds(layer, genes, hints)
    columns = np.flatnonzero(kinds == "")
    seen = peek(layer.matrix, columns) if len(columns) else sparse.csr_matrix((1, 0))
    verdict = judge_values(on_one_scale(seen, None))
    if RAW_COUNTS.fullmatch(layer.name) and not verdict.proved and (verdict.in_doubt or verdict.kind == "linear"):
        verdict = verdict if seen.data.min() < 0 else Verdict("counts")
    return _Candidate(layer, genes, kinds, seen, verdict, of_genes)


def _kinds(layer: Layer, genes: Genes, hints: Hints) -> np.ndarray:
    kinds, names = feature_kinds(layer.features, genes), list(genes.names)
    if kind := next(filter(None, (kind_of(part, NOT_GENES_BY_TYPE) for part in layer.name.split("/")[:-1])), ""):
        kinds[:] = kind
    if not any(DECLARED_GENE in types for types in declared_types(layer.features)):
        kinds[descriptors.describe_samples(names, () if layer.declared else hints.sample_columns)] = DESCRIPTORS
    if not layer.declared and len(rest := np.flatnonzero(kinds == "")):
        top = layer.matrix.take(np.arange(min(500, len(layer.samples))))[:, rest]
        kinds[rest[descriptors.off_scale_columns(list(genes.names[rest]), top)]] = DESCRIPTORS
    return kinds


def _without_gene_descriptors(layer: Layer) -> tuple[Layer, list[str]]:
    """A table may give each gene a length or a total, where a sample would be."""
    assert isinstance(layer.matrix, MemoryMatrix)
    names, values = np.array(as_text(layer.samples.index), object), layer.matrix.values
    kept = np.array([not descriptors.OF_GENES.fullmatch(column_key(name)) for name in names], bool)
    if layer.genes_in == "rows":
        odd = descriptors.off_scale_columns(list(names[kept]), values[kept][:, :500].T.tocsr())
        # Several that are named like the rest are samples, on a second scale.
        stems = np.array([re.sub(r"\d+|[ACGT]{10,}", "", name) for name in names[kept]])
        kept[kept] = ~odd | (np.isin(stems[odd], stems[~odd]).sum() > 1)
    if kept.all():
        return layer, []
    ids = {
        name: values[row].toarray().ravel().astype(int) for row, name in enumerate(names) if "entrez" in name.lower()
    }
    features = layer.features.assign(**ids)
    layer = replace(layer, matrix=MemoryMatrix(values[kept]), samples=layer.samples[kept], features=features)
    return layer, list(names[~kept])


def _flaw(one: _Candidate, candidates: Sequence[_Candidate]) -> str:
    """Why it is not the whole of what was measured, by its name or beside the other matrices of the same cells."""
    if not one.seen.nnz:
        return EMPTY
    if one.verdict.kind == "linear" and one.seen.data.max() == one.seen.data.min():
        return "only 0 and 1"
    if flaw := kind_of(one.layer.name, FLAWS_BY_NAME):
        return flaw
    for other in candidates if one.verdict.kind == "counts" else []:
        measured = (
            other.verdict.proved and other.verdict.kind != "scaled" and not kind_of(other.layer.name, FLAWS_BY_NAME)
        )
        if measured and other.seen.shape == one.seen.shape and other.seen.nnz < 0.95 * np.prod(other.seen.shape):
            lost_cells = np.mean((other.seen.getnnz(1) > 0) & (one.seen.getnnz(1) == 0))
            if one.seen.nnz < 0.85 * other.seen.nnz or lost_cells > 0.02:
                return PARTIAL
    return ""


def _numbers_among_text(axis: pd.DataFrame) -> list[str]:
    """Columns of a table that were set aside for their place or their header, though they could have been values."""
    text = axis.head(20).select_dtypes(exclude="number")  # typed numbers come from a vendor's table of cells
    numeric = (name for name, cells in text.items() if all(map(is_number, as_text(cells))))
    return [str(name) for name in numeric if name != axis.index.name]


def _as_reference(best: _Candidate, source: str, reason: str, messages: Messages) -> Reference:
    layer, columns = best.layer, best.columns
    matrix, samples, described = layer.matrix, layer.samples, np.flatnonzero(best.kinds == DESCRIPTORS)
    of_genes, of_samples = best.of_genes, list(best.genes.names[described])
    if not layer.declared:
        of_genes, of_samples = _numbers_among_text(layer.features) + of_genes, _numbers_among_text(samples) + of_samples
    if of_genes:
        messages.note(f"These are gene metadata in {source}, and are not read as samples: {listing(of_genes, 12)}.")
    if of_samples:
        messages.note(f"These features of {source} are metadata, and are not read as genes: {listing(of_samples, 12)}.")
    if len(described) and not matrix.on_disk:
        numbers = matrix.take(np.arange(len(samples)))[:, described].toarray()
        named = zip(best.genes.names[described], numbers.T, strict=True)
        samples = samples.assign(**{name: own for name, own in named if name not in samples})
    if dropped := dict(Counter(best.kinds[(best.kinds != "") & (best.kinds != DESCRIPTORS)])):
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in dropped.items())
        messages.note(f"Left out features of {source} that are not genes: {kinds}.")
    if len(found := genomes(as_text(layer.features.index))) > 1:
        messages.warn(f"{source} holds genes of {' and '.join(found)}. Give the genes of one species as --candidates.")
    matrix = matrix if len(columns) == len(best.kinds) else ColumnSubset(matrix, columns)
    return Reference(
        name=source,
        format=layer.format,
        layer=layer.name,
        reason=reason,
        values=best.verdict.kind,
        matrix=matrix,
        genes=best.genes[columns],
        samples=samples,
        dropped=dropped,
        partial=best.flaw == PARTIAL,
        slots=layer.slots,
        log_base=best.verdict.log_base,
        features=Features(layer.matrix, best.genes, best.kinds),
    )
