"""R's saved objects as plain data. Only what is asked for is converted, and no function in them is ever run."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from genepanel.data.matrix import as_csr

SPARSE_CLASSES = {"gCMatrix": sparse.csc_matrix, "gRMatrix": sparse.csr_matrix}


@dataclass(frozen=True)
class RValue:
    """A node of the tree that rdata parses. A slot or an element that is absent is R's NULL, which is false."""

    node: Any = None

    @classmethod
    def parse(cls, content: bytes) -> "RValue":
        from rdata.parser import parse_data

        with warnings.catch_warnings(action="ignore"):  # about the file's ending
            return cls.of(parse_data(content).object)

    @classmethod
    def of(cls, node: Any) -> "RValue":
        node = node and (node.referenced_object or node)
        # An S4 slot holds NULL as a symbol.
        return cls(None if node is None or node.info.type.name in ("NILVALUE", "SYM") else node)

    def __bool__(self) -> bool:
        return self.node is not None

    @property
    def type(self) -> str:
        return self.node.info.type.name if self else "NULL"

    @property
    def r_class(self) -> str:
        return next(iter(self.slot("class").texts()), "")

    def slot(self, *path: str) -> "RValue":
        """An attribute, or an attribute of that."""
        found = RValue.of(self.node.attributes).items().get(path[0], RValue()) if self else self
        return found.slot(*path[1:]) if path[1:] else found

    def elements(self) -> "list[RValue]":
        return list(map(RValue.of, self.node.value)) if self.type == "VEC" else []

    def items(self) -> "dict[str, RValue]":
        """The elements of a list, a pairlist or an environment, by name. Elements without one are numbered."""
        if self.type == "ENV":
            frames = [RValue.of(self.node.value.frame), *RValue.of(self.node.value.hash_table).elements()]
            return {name: value for frame in frames for name, value in frame.items().items()}
        if self.type == "VEC":
            names = self.slot("names").texts() or [""] * len(self.node.value)
            return {
                name or str(place): one for place, (name, one) in enumerate(zip(names, self.elements(), strict=True), 1)
            }
        found, pair = {}, self
        while pair.type == "LIST":
            tag = pair.node.tag.referenced_object or pair.node.tag
            found[_text(tag.value)], pair = RValue.of(pair.node.value[0]), RValue.of(pair.node.value[1])
        return found

    def texts(self) -> list[str]:
        return list(map(_text, self.node.value)) if self.type == "STR" else []

    def numbers(self) -> np.ndarray:
        """With NaN for NA, and shaped by its `dim`."""
        values = self.node.value
        values = values.astype(float).filled(np.nan) if np.ma.is_masked(values) else np.asarray(values)
        return values.reshape(shape.numbers(), order="F") if (shape := self.slot("dim")) else values

    def column(self) -> Any:
        """For a data frame, or None if this is no plain vector or factor."""
        if self.r_class == "Rle":
            return pd.Series(self.slot("values").column()).repeat(self.slot("lengths").numbers()).array
        if levels := self.slot("levels"):
            return np.array([None, *levels.texts()], object)[np.nan_to_num(self.numbers()).astype(int)]
        if self.type == "STR":
            return np.array([text or None for text in self.texts()], object)
        return self.numbers() if self.type in ("INT", "REAL", "LGL") and self.numbers().ndim == 1 else None

    def frame(self, rows: int) -> pd.DataFrame:
        """From a data.frame or Bioconductor's DataFrame: the plain columns, and any names of the rows."""
        columns = {name: one.column() for name, one in (self.slot("listData") or self).items().items()}
        names = (self.slot("rownames") or self.slot("row.names")).texts()
        plain = {name: cells for name, cells in columns.items() if cells is not None and len(cells) == rows}
        return pd.DataFrame(plain, pd.Index(names, dtype=object) if len(names) == rows else pd.RangeIndex(rows))

    def dimnames(self) -> list[list[str]]:
        return [axis.texts() for axis in (self.slot("Dimnames") or self.slot("dimnames")).elements()] or [[], []]

    def matrix(self) -> sparse.csr_matrix | None:
        """Transposed, as R has its cells in columns. None unless the values are in the object itself."""
        kind, values = self.r_class[1:], self.slot("x")
        if self.r_class == "DelayedMatrix":
            return self.slot("seed").matrix()
        if not values:
            dense = self.type in ("INT", "REAL") and self.numbers().ndim == 2
            return as_csr(self.numbers().T) if dense else None
        shape, data = tuple(self.slot("Dim").numbers()), values.numbers().astype(np.float32)
        if kind == "geMatrix":
            return as_csr(data.reshape(shape[::-1]))
        if kind == "gTMatrix":
            return as_csr(sparse.coo_matrix((data, (self.slot("i").numbers(), self.slot("j").numbers())), shape).T)
        indices = (self.slot("i") or self.slot("j")).numbers()
        stored = SPARSE_CLASSES[kind]((data, indices, self.slot("p").numbers()), shape)
        stored.check_format()  # scipy would otherwise follow a damaged index out of bounds
        return as_csr(stored.T)


def _text(node: Any) -> str:
    latin = node.info.gp & 4  # R's own mark on each string
    return (node.value or b"").decode("latin-1" if latin else "utf-8", "replace")
