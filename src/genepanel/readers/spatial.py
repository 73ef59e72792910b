"""Where cells lie: their coordinates, and the sections within which those mean anything."""

from typing import Any

import numpy as np
import pandas as pd

from genepanel.data.reference import CONTROLS, Positions, Reference, column_key
from genepanel.readers.numbers import as_numbers

COORDINATES = (
    ("xcentroid", "ycentroid"),  # Xenium
    ("centerx", "centery"),  # MERSCOPE
    ("centerxglobalpx", "centeryglobalpx"),  # CosMx
    ("centroidx", "centroidy"),
    ("x", "y"),
    ("centerxlocalpx", "centerylocalpx"),
)
SECTIONS = (
    "file",
    "slide",
    "slideid",
    "section",
    "sectionid",
    "slice",
    "sample",
    "sampleid",
    "libraryid",
    "batch",
    "fov",
)
OVERLAPPING = 1.5  # the area of the groups' boxes, over that of one box around them all
MOST_TARGETED_GENES = 7000  # Visium and Slide-seq have coordinates too, but sequence every gene


def is_in_situ(reference: Reference) -> bool:
    """Whether it holds counts of a targeted set of genes, with negative controls or with coordinates."""
    if reference.values != "counts" or len(reference.genes) > MOST_TARGETED_GENES:
        return False
    has_controls = any(kind in reference.dropped for kind in CONTROLS)
    return has_controls or find_positions(reference.samples, reference.slots().get("obsm", {})) is not None


def find_positions(samples: pd.DataFrame, obsm: dict[str, Any]) -> Positions | None:
    columns = {column_key(str(name)): values for name, values in samples.items()}
    stored = next((obsm[key] for key in ("spatial", "X_spatial") if key in obsm), None)
    pair = next((pair for pair in COORDINATES if set(pair) <= set(columns)), None)
    if stored is None and pair is None:
        return None
    table = pd.DataFrame({key: columns[key].to_numpy() for key in pair or ()} if stored is None else stored)
    places = table.apply(as_numbers).to_numpy(float)
    if places.shape[1] not in (2, 3) or not np.isfinite(places).all(1).any():
        return None
    sections = np.zeros(len(places), int)
    used: list[str] = []
    # Fields that tile one slide share its coordinates. Those that each start at zero lie on top of each other.
    for key in (key for key in SECTIONS if key in columns):
        finer = pd.factorize(sections * (len(places) + 1) + pd.factorize(columns[key])[0] + 1)[0]
        if _area(places, finer) > OVERLAPPING * _area(places, sections):
            sections, used = finer, [*used, str(columns[key].name)]
    return Positions(places, sections, used)


def _area(places: np.ndarray, groups: np.ndarray) -> float:
    grouped = pd.DataFrame(places[:, :2]).groupby(groups)
    return float((grouped.max() - grouped.min()).prod(axis=1).sum())
