"""Which columns of a table of cells hold their coordinates."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from genepanel.readers.numbers import as_numbers

AXES = {"x": "y", "col": "row"}
NOT_A_PLACE = {"umap", "tsne", "pca", "min", "max", "size", "width", "offset", "origin", "vertex", "sd", "std"}
CENTRES, PARTIAL = {"centroid", "center", "centre", "global"}, {"local", "array", "fov", "nucleus"}
SPATIAL = re.compile(r"(x_)?spatial.*|(x_)?(xy|coord\w*)", re.I)


def words_of(header: object) -> list[str]:
    """CenterX_global_px is center, x, global, px."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=^[XY])(?=[A-Z][a-z])|(?<=^sdim)|(?<=^image)", " ", str(header))
    return re.findall(r"[^\W_]+", spaced.casefold())


def coordinate_pairs(headers: Sequence[object]) -> list[tuple[Any, Any]]:
    """The pairs of headers that differ only in their axis, with the likeliest centres of cells first."""
    by_words = {tuple(words_of(header)): header for header in headers}
    pairs = [
        (words, (header, by_words[other]))
        for words, header in by_words.items()
        for place, word in enumerate(words)
        if word in AXES and not NOT_A_PLACE & set(words)
        if (other := (*words[:place], AXES[word], *words[place + 1 :])) in by_words
    ]
    pairs.sort(key=lambda pair: (bool(PARTIAL & set(pair[0])), -len(CENTRES & set(pair[0])), len(pair[0])))
    return [pair for _, pair in pairs]


def find_coordinates(cells: pd.DataFrame, obsm: dict[str, Any]) -> tuple[list[str], np.ndarray] | None:
    """Their source, and cells × 2 or 3 with NaN where they are unknown."""
    keys = sorted(filter(SPATIAL.fullmatch, obsm), key=lambda key: ("spatial" not in key, len(key)))
    tables = [([key], obsm[key]) for key in keys]
    tables += [(list(map(str, pair)), cells[list(pair)]) for pair in coordinate_pairs(list(cells.columns))]
    return next(((source, places) for source, table in tables if (places := as_places(table)) is not None), None)


def as_places(table: Any) -> np.ndarray | None:
    if np.ndim(table) != 2 or np.shape(table)[1] not in (2, 3):
        return None
    places = pd.DataFrame(table).apply(as_numbers).to_numpy(float)
    return places if np.isfinite(places).all(1).any() else None
