"""What the table of a measurement's cells says: their IDs, their coordinates, their sections and their samples.

Each is decided here alone, from the values where they can tell, unless an option overrules it.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from genepanel.data.groups import Groups, as_groups
from genepanel.data.reference import CONTROLS, Positions, Reference, column_key, find_column
from genepanel.errors import GenepanelError, counted, listing
from genepanel.messages import Messages
from genepanel.options import NONE, CellOptions
from genepanel.readers.coordinates import as_places, find_coordinates, words_of
from genepanel.readers.features import as_text
from genepanel.readers.formats.text import MADE_UP
from genepanel.readers.numbers import are_row_numbers, is_number

NAMING_WORDS = {"cell", "id", "barcode", "name", "entity"}
SAMPLE_COLUMNS = ("sample", "sampleid", "samplename", "slide", "slideid")
SECTION_WORDS = {"file", "slide", "section", "slice", "sample", "library", "batch", "fov", "field"}
FIELD_WORDS = {"fov", "field"}
OVERLAPPING, MIXED = 1.2, 0.2  # the area of the groups' boxes over that of all; the share of a full mixing
EXPLAINED_BY_TYPES = 0.4  # of some leading component of the counts
CLOSER, PROBED_CELLS, COMPONENTS = 4.0, 3000, 8  # CLOSER is in standard errors
CELLS_IN_A_GROUP, MOST_SAMPLES = 10, 200
MOST_TARGETED_GENES = 7000  # Visium and Slide-seq have coordinates too, but sequence every gene


@dataclass(frozen=True)
class CellLayout:
    ids: pd.Index
    """As the vendor has them. They may repeat."""
    id_column: str | None
    """None for the file's own row names."""
    coordinates: list[str]
    positions: Positions | None
    sample_column: str | None
    samples: Groups | None


def find_layout(data: Reference, options: CellOptions, messages: Messages) -> CellLayout:
    slots, cells = data.slots(), data.samples.loc[:, ~data.samples.columns.duplicated()]
    if options.cell_id:
        id_column = str(find_column(data, "--cell-id", options.cell_id).name)
    elif id_column := _id_column(cells, slots.get("uns", {})):
        messages.note(f"The cell names of {data.name} come from its column {id_column}.")
    ids = pd.Index(_as_ids(cells[id_column] if id_column else cells.index), dtype=object)

    source, places = _coordinates(data, cells, slots.get("obsm", {}), options.coordinates) or ([], None)
    positions = None
    if places is not None and options.sections:
        named = (
            [] if options.sections == [NONE] else [find_column(data, "--sections", name) for name in options.sections]
        )
        codes = np.zeros(len(cells), int)
        for column in named:
            codes = _crossed(codes, pd.factorize(column)[0])
        positions = Positions(places, codes, [str(column.name) for column in named])
    elif places is not None:
        positions = _Sections(data, places).find(cells.drop(columns=source, errors="ignore"))
        if positions.section_columns:
            columns = " and ".join(positions.section_columns)
            messages.note(
                f"In {data.name}, the coordinates overlap between the groups of {columns}. Each group is analysed "
                "separately."
            )

    column = _sample_column(data, cells, positions, options.samples)
    samples = as_groups(cells[column]).with_missing_as_group() if column else None
    return CellLayout(ids, id_column or None, source, positions, column, samples)


def is_in_situ(reference: Reference) -> bool:
    """Whether it holds counts of a targeted set of genes, with negative controls or with coordinates."""
    if reference.values != "counts" or len(reference.genes) > MOST_TARGETED_GENES:
        return False
    has_controls = any(kind in reference.dropped for kind in CONTROLS)
    return has_controls or find_coordinates(reference.samples, reference.slots().get("obsm", {})) is not None


def _as_ids(values: pd.Series | pd.Index) -> list[str]:
    """A format may store whole numbers as floats."""
    return [text.removesuffix(".0") for text in as_text(values)] if values.dtype.kind == "f" else list(map(str, values))


def _id_column(cells: pd.DataFrame, uns: dict) -> str:
    """Empty if the row names are the IDs. Row numbers, repeated names and names that we made up are not."""
    if (key := str(dict(uns.get("spatialdata_attrs", {})).get("instance_key", ""))) in cells:
        return key
    names = _as_ids(cells.index)
    numbered = are_row_numbers(names)
    if (
        cells.index.is_unique
        and cells.index.name != MADE_UP
        and not (numbered or (all(map(str.isdecimal, names)) and cells.index.name is None))
    ):
        return ""

    def rank(column: str) -> tuple[bool, bool]:
        return is_number(str(cells[column].iloc[0])), not {"cell", "barcode"} & set(words_of(column))

    named = [column for column in cells if NAMING_WORDS & set(words_of(column)) and cells[column].dtype.kind != "f"]
    unique = [column for column in named if cells[column].is_unique and not are_row_numbers(_as_ids(cells[column]))]
    # Row names that are numbers, but not row numbers, may be IDs. Only text is surely better.
    unique = [column for column in unique if numbered or not cells.index.is_unique or not rank(column)[0]]
    return str(min(unique, key=rank, default=""))


def _coordinates(
    data: Reference, cells: pd.DataFrame, obsm: dict, given: list[str]
) -> tuple[list[str], np.ndarray] | None:
    if given in ([], [NONE]):
        return None if given else find_coordinates(cells, obsm)
    if len(given) == 1 and given[0] in obsm:
        table = obsm[given[0]]
    else:
        table = pd.concat([find_column(data, "--coordinates", name) for name in given], axis=1)
    if (places := as_places(table)) is None:
        raise GenepanelError(
            f"--coordinates {','.join(given)} must be two or three columns of numbers, or a key of obsm."
        )
    return given, places


def _sample_column(data: Reference, cells: pd.DataFrame, positions: Positions | None, given: str | None) -> str | None:
    """A column named as the section, or else the column that separates whole sections."""
    if given == NONE:
        return None
    if given:
        column = find_column(data, "--samples", given)
        if column.nunique() > MOST_SAMPLES:
            raise GenepanelError(
                f"--samples {given} has {counted(column.nunique(), 'value')} ({listing(as_text(column[:3]))}, …). "
                f"The limit is {MOST_SAMPLES}."
            )
        return str(column.name)
    named = [column for key in SAMPLE_COLUMNS for column in cells if column_key(str(column)) == key]
    sections = [
        name for name in (positions.section_columns if positions else []) if not FIELD_WORDS & set(words_of(name))
    ]
    most = min(MOST_SAMPLES, len(cells) / CELLS_IN_A_GROUP)
    return next((str(column) for column in (*named, *sections) if 1 < cells[column].nunique() <= most), None)


def _crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return pd.factorize(first * (len(first) + 1) + second + 1)[0]


class _Sections:
    """Groups whose coordinates overlap. Cell types and quality flags also overlap, but are not sections."""

    def __init__(self, data: Reference, places: np.ndarray) -> None:
        self.data, self.places = data, places
        self.placed = np.flatnonzero(np.isfinite(places).all(1))
        self.known_pairs: dict[int, tuple[np.ndarray, np.ndarray]] = {}

    def find(self, cells: pd.DataFrame) -> Positions:
        most = len(cells) / CELLS_IN_A_GROUP
        # Most columns are measurements, which their first rows rule out cheaply.
        few = (name for name, column in cells.items() if column.dtype.kind != "f" or column[:1000].nunique() <= 100)
        groupings = {str(name): codes for name in few if 0 < (codes := pd.factorize(cells[name])[0]).max() < most}
        sections, used = np.zeros(len(cells), int), list[str]()
        for name in sorted(groupings, key=lambda name: (not _is_named_so(name), groupings[name].max())):
            finer = _crossed(sections, groupings[name])
            if self._area(finer) > OVERLAPPING * self._area(sections) and self._separates(name, sections, finer):
                sections, used = finer, [*used, name]
        return Positions(self.places, sections, used)

    def _pairs(self, sections: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if (count := int(sections.max())) not in self.known_pairs:
            self.known_pairs[count] = self._find_pairs(sections)
        return self.known_pairs[count]

    def _area(self, groups: np.ndarray) -> float:
        grouped = pd.DataFrame(self.places[:, :2]).groupby(groups)
        return float((grouped.max() - grouped.min()).prod(axis=1).sum())

    def _separates(self, name: str, sections: np.ndarray, finer: np.ndarray) -> bool:
        pairs, components = self._pairs(sections)
        same = finer[pairs[0]] == finer[pairs[1]]
        by_chance = (np.bincount(finer)[finer] / np.bincount(sections)[sections])[pairs[0]].mean()
        if 1 - same.mean() < MIXED * (1 - by_chance):
            return False
        if _is_named_so(name):
            return True
        scores, groups = pd.DataFrame(components), finer[pairs.ravel()]
        residuals = scores - scores.groupby(groups).transform("mean")
        if (1 - residuals.var() / scores.var().clip(lower=1e-12)).max() > EXPLAINED_BY_TYPES:
            return False
        if np.count_nonzero(np.diff(finer)) == finer.max():  # as when files are joined
            return True
        # True neighbours resemble each other more than cells that only have similar coordinates.
        likeness = np.multiply(*np.split(residuals.to_numpy(), 2)).sum(1)
        if min(same.sum(), (~same).sum()) < CELLS_IN_A_GROUP:
            return False
        error = np.sqrt(sum(part.var() / len(part) for part in (likeness[same], likeness[~same])))
        return bool(likeness[same].mean() - likeness[~same].mean() > CLOSER * error)

    def _find_pairs(self, sections: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """2 × some cells, with each one's nearest in the present sections. Also the components of their counts."""
        points = self.places[self.placed]
        points = np.c_[points, sections[self.placed] * (np.ptp(points) * 4 + 1)]
        probed = np.random.default_rng(0).permutation(len(points))[:PROBED_CELLS]
        nearest = KDTree(points, balanced_tree=False).query(points[probed], 2)[1]
        pairs = self.placed[[probed, np.where(nearest[:, 0] == probed, nearest[:, 1], nearest[:, 0])]]
        rows, places = np.unique(pairs.ravel(), return_inverse=True)
        counts = self.data.matrix.take(rows)
        counts = np.nan_to_num(counts[:, np.argsort(-np.ravel(counts.sum(0)))[:300]].toarray()).clip(0)
        roots = np.sqrt(counts / counts.sum(1, keepdims=True).clip(1e-9))
        roots -= roots.mean(0)
        return pairs, (roots @ np.linalg.eigh(roots.T @ roots)[1][:, -COMPONENTS:])[places]


def _is_named_so(column: str) -> bool:
    return bool(SECTION_WORDS & set(words_of(column)))
