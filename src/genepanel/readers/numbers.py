"""Parse numbers in tables: decimal commas, thousands separators and missing values."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from genepanel.data.groups import MISSING
from genepanel.errors import GenepanelError

GROUPING_SPACES = " \u00a0\u202f'’"
NUMBER = re.compile(rf"[-+−]?([.,]?\d[\d.,{GROUPING_SPACES}]*(e[-+]?\d+)?|inf(inity)?)", re.IGNORECASE)


def is_number(cell: str) -> bool:
    return cell.isdecimal() or NUMBER.fullmatch(cell.strip()) is not None


def is_gap(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def is_text(cell: str) -> bool:
    return not (is_number(cell) or is_gap(cell))


def are_row_numbers(cells: Sequence[str]) -> bool:
    """Counting up from 0, as pandas writes them, or from 1, as R does."""
    return any(all(cell == str(number) for number, cell in enumerate(cells, start)) for start in (0, 1))


def _grouped(mark: str, decimal: str) -> re.Pattern[str]:
    return re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+([{decimal}]\d+)?")


def decimal_mark(cells: Iterable[str], separator: str, source: str) -> str:
    """The decimal mark that these cells use, or an error if 1,234 could be read both ways."""
    numbers = [cell.strip() for cell in cells if is_number(cell)]
    marked = [number for number in numbers if "," in number or "." in number]
    if not marked:
        return "."
    for number in marked:
        last = number[max(number.rfind(","), number.rfind("."))]
        other = "." if last == "," else ","
        if number.count(last) > 1:
            return other
        if not _grouped(last, other).fullmatch(number):
            return last
    mark = "," if "," in marked[0] else "."
    # Beside 7,123 a few small whole numbers are trimmed decimals. Many, or one like 850, suggest counts.
    whole = [number for number in numbers if number.isdecimal() and number != "0"]
    if (len(whole) <= len(marked) / 10 and all(len(number) < 3 for number in whole)) or (
        mark == "." and separator != ";"
    ):
        return mark
    raise GenepanelError(
        f"{marked[0]} in {source} could have a decimal mark or a thousands separator. Save the file without thousands "
        "separators."
    )


def parse_numbers(cells: Sequence[str], decimal: str) -> np.ndarray:
    """Values with NaN where missing. A field that is not a number raises a ValueError that holds the field."""
    if decimal == ".":
        try:
            return np.array(cells, np.float64)
        except ValueError:
            pass
    return np.array([_parse_number(cell, decimal) for cell in cells], np.float64)


def _parse_number(cell: str, decimal: str) -> float:
    if cell.isdecimal():
        return float(cell)
    if is_gap(cell):
        return np.nan
    text = cell.strip().replace("−", "-")
    marks = GROUPING_SPACES + ("," if decimal == "." else ".")
    if _grouped(marks, decimal).fullmatch(text):
        text = re.sub(f"[{marks}]", "", text)
    try:
        return float(text.replace(decimal, "."))
    except ValueError:
        raise ValueError(cell) from None


def as_numbers(column: pd.Series) -> pd.Series:
    """A column that describes the samples, and may have been kept as text. NaN where it holds no number."""
    numbers = pd.to_numeric(column, errors="coerce")
    if not any(map(is_number, column[numbers.isna()].dropna().astype(str))):
        return numbers
    cells = [cell if is_number(cell) else "" for cell in map(str, column)]
    decimal = decimal_mark(cells, "", f"the column {column.name}")
    try:
        return pd.Series(parse_numbers(cells, decimal), column.index)
    except ValueError:
        return numbers
