"""Joining a table of sample annotations to a reference, by sample name."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median_high

import numpy as np
import pandas as pd

from genepanel.errors import GenepanelError, listing
from genepanel.feedback import Messages
from genepanel.readers.formats.dialects import cosmx_name, is_series_matrix, series_samples
from genepanel.readers.numbers import are_row_numbers
from genepanel.readers.table import Table, column_key, filled, is_comment, read_tables


class Metadata:
    def __init__(self, name: str, rows: list[list[str]]) -> None:
        self.name = name
        self.rows = rows

    @classmethod
    def read(cls, path: Path) -> "list[Metadata]":
        """One for each sheet."""
        return [cls(table.name, _rows(table)) for table in read_tables(path)]

    def cells(self) -> frozenset[str]:
        return frozenset(cell.casefold() for row in self.rows for cell in row)

    def join(self, samples: pd.DataFrame, messages: Messages) -> pd.DataFrame:
        """The samples with this table's columns, which replace any of the same name."""
        names = [str(name).strip() for name in samples.index]
        unnamed = isinstance(samples.index, pd.RangeIndex)
        keys = names if len(set(map(_loose, names))) < len(set(names)) else list(map(_loose, names))
        key_of = str if keys is names else _loose
        known = set() if unnamed else set(keys)
        width = max(map(len, self.rows))
        hits = [[i for i, r in enumerate(self.rows) if c < len(r) and key_of(r[c]) in known] for c in range(width)]
        matches = [len({key_of(self.rows[i][c]) for i in hits[c]}) for c in range(width)]
        column = matches.index(max(matches))
        table = self._frame(hits[column][0] if hits[column] else len(self.rows))
        if max(matches):
            column = self._name_column(
                table, [c for c in range(width) if matches[c] >= 0.8 * max(matches)], samples.index.name
            )
        if unnamed:
            if len(table) != len(samples):
                raise GenepanelError(
                    f"the samples have no names, so {self.name} must list all {len(samples):,} in order, "
                    f"but it has {len(table):,} rows."
                )
            messages.note(f"The samples have no names, so {self.name} was matched by row order.")
            return _merged(samples, table)
        listed = [key_of(cell) for cell in table.iloc[:, column]]
        if listed != keys:
            table = self._align(table, listed, keys, names, messages)
        return _merged(samples, table)

    def _name_column(self, table: pd.DataFrame, rivals: list[int], header: object) -> int:
        """Where samples are numbered, row numbers match their names as well as the real column does."""
        cells = {column: [_loose(cell) for cell in table.iloc[:, column]] for column in rivals}
        named = [c for c in rivals if header and column_key(table.columns[c]) == column_key(str(header))]
        rivals = named or [column for column in rivals if not are_row_numbers(cells[column])] or rivals[-1:]
        if any(cells[column] != cells[rivals[0]] for column in rivals):
            raise GenepanelError(
                f"the sample names could be in any of {listing([table.columns[c] for c in rivals])} of {self.name}. "
                "Remove the other columns."
            )
        return rivals[0]

    def _frame(self, first_match: int) -> pd.DataFrame:
        """The rows under the header, which lies somewhere above the first known sample."""
        if first_match == 0:
            raise GenepanelError(f"{self.name} has no header. Add a first row that names its columns.")
        above = self.rows[: min(first_match, 30)]
        # A title has fewer cells than the header, which is as full as any row but for its corner.
        fullness = [filled(row) + (not row[0]) - is_comment(row) / 2 for row in above]
        width = median_high(len(row) for row in self.rows[len(above) - 1 :])
        short = len(above[0]) == width - 1 > 0 and all(len(row) == width for row in self.rows[1:30])
        if short and len(above) > 1 and not {*above[1]} & {cell for row in self.rows[2:] for cell in row}:
            short = False  # the second row shares no value with the rest, so it is the header under a title
        start = 0 if short else fullness.index(max(fullness))
        header = self.rows[start]
        if len(header) == width - 1:  # R gives the row names no header
            header = ["", *header]
        header = header + [""] * (max(map(len, self.rows[start:])) - len(header))
        body = [row + [""] * (len(header) - len(row)) for row in self.rows[start + 1 :]]
        return pd.DataFrame(body, columns=header, dtype=object)

    def _align(
        self,
        table: pd.DataFrame,
        listed: Sequence[str],
        keys: Sequence[str],
        names: Sequence[str],
        messages: Messages,
    ) -> pd.DataFrame:
        table = table.set_axis(pd.Index(listed, dtype=object))
        table = table[table.index.isin(set(keys))]
        table = table[~table.reset_index(allow_duplicates=True).duplicated().to_numpy()]
        if len(set(keys)) < len(keys):
            repeated = pd.Index(names)[pd.Index(keys).duplicated()]
            raise GenepanelError(
                f"sample names repeat in the data ({listing(repeated, 3)}), so {self.name} cannot be matched. "
                "Make them unique, or list the samples in the same order."
            )
        if table.index.has_duplicates:
            clash = [names[keys.index(key)] for key in table.index[table.index.duplicated()][:3]]
            raise GenepanelError(f"{self.name} has differing rows for {listing(clash)}. Keep one row a sample.")
        absent = np.array(names, object)[~pd.Index(keys).isin(table.index)]
        if len(table) < max(1, 0.05 * min(len(keys), len(listed))):
            raise GenepanelError(
                f"no column of {self.name} holds the sample names ({listing(names, 3)}): {len(table)} match. "
                "Check that it belongs to this data."
            )
        if len(absent):
            messages.warn(f"{len(absent):,} samples are not in {self.name}: {listing(list(absent), 3)}.")
        return table.reindex(keys)


def _rows(table: Table) -> list[list[str]]:
    if is_series_matrix(table):
        return [
            list(row) for row in zip(*([name, *cells] for name, cells in series_samples(table).items()), strict=False)
        ]
    rows = [[cell.strip() for cell in cells] for _, cells in table.rows()]
    keys = [column_key(cell) for cell in rows[0]]
    if {"fov", "cellid"} <= set(keys):
        # Newer files have a text cell_id too, which the counts lack.
        fov, cell = keys.index("fov"), rows[0].index("cell_ID") if "cell_ID" in rows[0] else keys.index("cellid")
        return [[cosmx_name(row[fov], row[cell]), *row] for row in rows if len(row) > max(fov, cell)]
    return rows


def _loose(name: str) -> str:
    """R turns the header AAAC-1 into AAAC.1 and 10a into X10a, and people change case."""
    return re.sub(r"^x(?=\d)", "", re.sub(r"[\W_]", ".", name.casefold()))


def _merged(samples: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    table = table.loc[:, (table.columns != "")].set_axis(samples.index)
    return pd.concat([samples.drop(columns=table.columns, errors="ignore"), table], axis=1)
