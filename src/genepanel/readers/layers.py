"""Choosing among a file's matrices: counts if any, else logs, else what there is."""

import re
from dataclasses import replace

from genepanel.errors import GenepanelError, suggestion
from genepanel.limits import MOST_FEATURES, MOST_SAMPLES, check_limit
from genepanel.readers.features import find_genes, name_genes
from genepanel.readers.matrix import ColumnSubset, peek
from genepanel.readers.reference import Contents, Reference, StoredLayer
from genepanel.readers.values import DESCRIPTIONS, judge_values

PREFERENCE = ("counts", "log", "linear", "scaled")
# RNA velocity tools store parts, smoothings and derivatives of expression beside it.
NOT_EXPRESSION = re.compile(r"unspliced.*|ambiguous|spanning|nascent|M[su]|.*velocity.*|fit_.*", re.I)


def choose_layer(contents: Contents, name: str, wanted: str | None) -> Reference:
    layers = {layer.name: layer for layer in contents.layers}
    if not layers:
        raise GenepanelError(f"{name} holds no expression matrix: it has no X, raw or layer.")
    if wanted is not None:
        if wanted == "X" and len(layers) == 1:
            wanted = next(iter(layers))
        if wanted not in layers:
            raise GenepanelError(f"--layer {wanted} is not a matrix of {name}. {suggestion(wanted, layers)}")
        return _as_reference(contents, layers[wanted], name, "named by --layer")
    eligible = [layer for layer in contents.layers if not NOT_EXPRESSION.fullmatch(layer.name)]
    options = [_as_reference(contents, layer, name, "the only one") for layer in eligible or contents.layers]
    best = min(
        options,
        key=lambda o: (
            PREFERENCE.index(o.values),
            -len(o.genes),
            o.layer != "X",
            "count" not in o.layer.lower(),
        ),
    )
    others = [f"{o.layer} holds {DESCRIPTIONS[o.values]} of {len(o.genes):,} genes" for o in options if o is not best]
    return replace(best, reason="; ".join(others)) if others else best


def _as_reference(contents: Contents, layer: StoredLayer, name: str, reason: str) -> Reference:
    matrix = layer.matrix
    if matrix.shape != (len(contents.samples), len(layer.features)):
        raise GenepanelError(
            f"{name} is inconsistent: {layer.name} is {matrix.shape[0]:,} × {matrix.shape[1]:,}, but it names "
            f"{len(contents.samples):,} samples and {len(layer.features):,} features. Export it again."
        )
    check_limit(name, matrix.shape[0], MOST_SAMPLES)
    check_limit(name, matrix.shape[1], MOST_FEATURES)
    if not matrix.shape[0]:
        raise GenepanelError(f"{name} holds no samples.")
    genes = name_genes(layer.features)
    columns, dropped = find_genes(layer.features, genes)
    if not len(columns):
        found = ", ".join(f"{count:,} {kind}" for kind, count in dropped.items()) or "no features at all"
        raise GenepanelError(f"{name} holds no genes ({found}). Give a gene expression matrix.")
    if dropped:
        matrix, genes = ColumnSubset(matrix, columns), genes[columns]
    values = judge_values(peek(layer.matrix, columns))
    return Reference(name, contents.format, layer.name, reason, values, matrix, genes, contents.samples, dropped)
