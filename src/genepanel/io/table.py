"""Rows of text from a delimited file or a workbook, however it was saved."""

import csv
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median
from typing import BinaryIO

import psutil
from charset_normalizer import from_bytes

from genepanel.errors import GenepanelError

STDIN = Path("-")
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "-", "--", "---", "?", "."})
SEPARATORS = "\t;,|"
MEMORY_PER_BYTE = 8  # the bytes, the text, its lines and the parsed values, with room to spare

Row = tuple[int, list[str]]
"""A line number and its cells."""


@dataclass(frozen=True)
class TextTable:
    name: str
    lines: list[str]
    separator: str

    def rows(self) -> Iterator[Row]:
        """Every row that holds anything."""
        spaced = self.separator == " "
        lines = (line.strip() for line in self.lines) if spaced else self.lines
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=False)
        try:
            yield from ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
        except csv.Error as error:
            raise GenepanelError(
                f"line {reader.line_num} of {self.name} cannot be read ({error}). Look for an unclosed quote."
            ) from error


Table = TextTable


def column_key(name: str) -> str:
    """A header as it is compared with known ones: "Gene Symbol" is "genesymbol"."""
    return re.sub(r"[\W_]", "", name.casefold())


def display_name(path: Path) -> str:
    return "stdin" if path == STDIN else path.name or str(path)


def read_tables(path: Path) -> Sequence[Table]:
    """The table in a text file."""
    name = display_name(path)
    decoded = from_bytes(_read_bytes(path), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=0.5).best()
    text = "\0" if decoded is None else str(decoded)
    if "\0" in text:
        raise GenepanelError(f"{name} is not a text table. See docs/formats.md for what can be read.")
    lines = re.split(r"\r\n?|\n", text.lstrip("\ufeff"))
    if not any(map(str.strip, lines)):
        raise GenepanelError(f"{name} is empty.")
    return [TextTable(name, lines, _find_separator(lines))]


def is_comment(cells: Sequence[str]) -> bool:
    return cells[0].lstrip().startswith(("#", "!"))


def filled(cells: Iterable[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def _read_bytes(path: Path) -> bytes:
    limit = psutil.virtual_memory().available // MEMORY_PER_BYTE
    try:
        if path == STDIN:
            content = _read_up_to(sys.stdin.buffer, limit)
        elif path.stat().st_size > limit:
            raise _too_large(path, limit)
        else:
            content = path.read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = _read_up_to(gzip.GzipFile(fileobj=io.BytesIO(content)), limit)
    except FileNotFoundError:
        raise GenepanelError(f"{path} does not exist. Check the path.") from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise GenepanelError(f"{display_name(path)} is cut short or damaged. Copy it again.") from error
    except OSError as error:
        raise GenepanelError(f"{path} cannot be read: {error.strerror}.") from error
    if len(content) > limit:
        raise _too_large(path, limit)
    return content


def _read_up_to(stream: BinaryIO | gzip.GzipFile, limit: int) -> bytes:
    """In pieces, since `read(limit)` would allocate the whole limit."""
    piece = 1 << 24
    return b"".join(islice(iter(lambda: stream.read(piece), b""), limit // piece + 1))


def _too_large(path: Path, limit: int) -> GenepanelError:
    return GenepanelError(
        f"{display_name(path)} holds over {limit / 2**20:,.0f} MiB of text, the limit with the memory now free. "
        "Save it as a sparse h5ad, which is read in blocks, or keep fewer cells."
    )


def _find_separator(lines: list[str]) -> str:
    """The one on most of the first lines. Decimal commas lose, as the header has none."""
    content = (line for line in lines if line.strip() and not line.lstrip('"').startswith(("#", "!")))
    unquoted = [re.sub(r'"[^"]*"', "x", line) for line in islice(content, 40)]
    # A title may hold any punctuation, so only lines with a typical share of it count.
    scores = {}
    for separator in SEPARATORS:
        counts = [line.count(separator) for line in unquoted]
        typical = median(counts or [0])
        scores[separator] = sum(count > 0 and count >= typical / 2 for count in counts)
    best = max(scores, key=scores.__getitem__)
    if scores[best] > len(unquoted) / 3:
        return best
    return " " if sum(" " in line.strip() for line in unquoted) > len(unquoted) / 2 else "\t"
