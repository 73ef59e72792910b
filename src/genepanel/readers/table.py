"""Rows of text from a delimited file or a workbook, however it was saved."""

import csv
import gzip
import io
import re
import sys
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median
from typing import BinaryIO

from charset_normalizer import from_bytes

from genepanel.errors import GenepanelError
from genepanel.limits import free_memory

STDIN = Path("-")
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "-", "--", "---", "?", "."})
SEPARATORS = "\t;,|"
MEMORY_PER_BYTE = 16  # the text and its lines, and up to three sparse copies of values as short as "1,"

UNREADABLE = {
    b"\xd0\xcf\x11\xe0": ("an old Excel file", "Save it as xlsx or CSV."),
    b"X\n\0\0": ("an R object", "Export it as h5ad or as a 10x folder."),
    b"RDX": ("an R workspace", "Export it as h5ad or as a 10x folder."),
    b"\x89HDF": ("a compressed or piped HDF5 file", "Unpack it, and give its path."),
}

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
        lines = (f"{line.strip() if spaced else line}\n" for line in self.lines)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True, strict=False)
        try:
            yield from ((reader.line_num, cells) for cells in reader if any(map(str.strip, cells)))
        except csv.Error as error:
            raise GenepanelError(
                f"line {reader.line_num} of {self.name} cannot be read ({error}). Look for an unclosed quote."
            ) from error


@dataclass(frozen=True)
class Sheet:
    name: str
    title: str
    cells: list[list[str]]
    separator: str = "\t"

    def rows(self) -> Iterator[Row]:
        return ((line, cells) for line, cells in enumerate(self.cells, 1) if any(map(str.strip, cells)))


Table = TextTable | Sheet


def column_key(name: str) -> str:
    """A header as it is compared with known ones: "Gene Symbol" is "genesymbol"."""
    return re.sub(r"[\W_]", "", name.casefold())


def display_name(path: Path) -> str:
    return "stdin" if path == STDIN else path.name or str(path)


def read_tables(path: Path) -> Sequence[Table]:
    """The table in a text file, or every sheet of a workbook that holds anything."""
    name, content = display_name(path), _read_bytes(path)
    if content.startswith(b"PK\x03\x04"):
        return _read_workbook(content, path)
    for signature, (kind, remedy) in UNREADABLE.items():
        if content.startswith(signature):
            raise GenepanelError(f"{name} is {kind}, which genepanel does not read. {remedy}")
    decoded = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=0.5).best()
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


def _read_workbook(content: bytes, path: Path) -> list[Sheet]:
    from openpyxl import load_workbook

    name = display_name(path)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, warnings.catch_warnings():
            if sum(member.file_size for member in archive.infolist()) > (limit := text_limit()):
                raise _too_large(path, limit)
            warnings.simplefilter("ignore")  # about styles, which do not matter here
            sheets = []
            for sheet in load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs record a wrong size
                rows = [["" if cell is None else str(cell) for cell in row] for row in sheet.values]
                width = max((len(row) for row in rows if any(row)), default=0)
                if width and sheet.sheet_state == "visible":
                    padded = [row + [""] * (width - len(row)) if any(row) else [] for row in rows]
                    sheets.append(Sheet(name, sheet.title, padded))
    except (zipfile.BadZipFile, KeyError, OSError, ValueError, SyntaxError) as error:
        raise GenepanelError(f"{name} is a damaged workbook, or a zip archive. Save it again, or unpack it.") from error
    if not sheets:
        raise GenepanelError(f"{name} is empty.")
    return sheets


def text_limit() -> int:
    """The most bytes of text that can be parsed in the memory now free."""
    return free_memory() // MEMORY_PER_BYTE


def _read_bytes(path: Path) -> bytes:
    limit = text_limit()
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
