"""Writing tables that a spreadsheet opens without running anything in them."""

import math
from collections.abc import Iterable, Sequence
from itertools import chain

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def as_tsv(header: Sequence[str], rows: Iterable[Sequence[object]], separator: str = "\t") -> str:
    return joined([fields(row, separator) for row in chain([header], rows)], separator)


def joined(rows: Iterable[Sequence[str]], separator: str) -> str:
    """A table from rows of `fields`. A row of one empty field is quoted, so that it is not a blank line."""
    return "".join([f"{line}\n" if line else '""\n' for line in map(separator.join, rows)])


def fields(values: Iterable[object], separator: str) -> list[str]:
    """The text of a row or a column."""
    texts, special = list(map(_cell, values)), (separator, '"', "\n", "\r")
    together = "".join(texts)
    if not any(mark in together for mark in special):
        return texts
    return ['"' + text.replace('"', '""') + '"' if any(mark in text for mark in special) else text for text in texts]


def unprotect(cell: str) -> str:
    """Take off the apostrophe that `as_tsv` puts before text that looks like a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def _cell(value: object) -> str:
    if isinstance(value, str):
        return f"'{value}" if value.startswith(FORMULA_STARTS) else value
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.6g}"
    return "" if value is None else str(value)
