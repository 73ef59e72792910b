"""Rows of text from a delimited file or a workbook, however it was saved."""

import csv
import io
import logging
import os
import re
import sys
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from statistics import median, median_high
from typing import IO

from xopen import xopen

from genepanel.errors import GenepanelError
from genepanel.limits import check_memory

STDIN = Path("-")
SEPARATORS = "\t;,|"
TEXT_COPIES = 16  # the text and its lines, and up to three sparse copies of values as short as "1,"
R_COPIES = 6
SMALLER = "Save it as a sparse h5ad, which is read in blocks, or keep fewer cells."
PIECE = 1 << 22

ENCODINGS = ["utf-8", "windows-1252", "latin-1"]  # Latin-1 fits any bytes, so the library never has to guess
CONTROL_CHARACTER = re.compile(r"[\x00-\x08]")
logging.getLogger("bs4.dammit").addHandler(logging.NullHandler())  # it would print a warning for an empty file

R_DATA = re.compile(rb"RD[XAB]\d\n|X\n\0\0\0[\2\3]|B\n[\2\3]\0|A\r?\n[23]\r?\n\d{6}\r?\n")
UNREADABLE = {
    re.compile(rb"\xd0\xcf\x11\xe0"): "is an old Excel file. Save it as xlsx or CSV.",
    re.compile(rb"\x89HDF"): "is a compressed or piped HDF5 file. Unpack it, and give its path.",
    R_DATA: "holds R data, which can only be used as a reference. Save the table with write.csv.",
}

Row = tuple[int, list[str]]
"""A line number and its cells."""


@dataclass(frozen=True)
class Table:
    name: str
    lines: list[str]
    """One for each row. A row with a line break in a cell is followed by empty lines, to keep the numbering."""
    separator: str
    sheet: str = ""
    """Its title, in a workbook."""

    def split(self, line: str) -> list[str]:
        try:
            return next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        except csv.Error as error:
            raise _unreadable(self.name, self.lines.index(line) + 1, str(error)) from error

    def rows(self) -> Iterator[Row]:
        """Every row that holds anything."""
        rows = enumerate(map(self.split, self.lines), 1)
        return ((number, cells) for number, cells in rows if any(map(str.strip, cells)))


def display_name(path: Path) -> str:
    return "stdin" if path == STDIN else path.name or str(path)


def is_r_data(content: bytes) -> bool:
    return R_DATA.match(content) is not None


def read_tables(path: Path) -> Sequence[Table]:
    return parse_tables(read_bytes(path), display_name(path))


def parse_tables(content: bytes, name: str) -> Sequence[Table]:
    """The table in a text or parquet file, or every sheet of a workbook that holds anything."""
    if content.startswith(b"PK\x03\x04"):
        return _read_workbook(content, name)
    if content.startswith(b"PAR1"):
        content = _parquet_as_csv(content, name)
    lines = decode(content, name).replace("\r\n", "\n").replace("\r", "\n").split("\n")
    if not any(map(str.strip, lines)):
        raise GenepanelError(f"{name} is empty.")
    separator = _find_separator(lines)
    if separator == " ":
        lines = [line.strip() for line in lines]
    _join_quoted_lines(lines, separator, name)
    return [Table(name, lines, separator)]


def decode(content: bytes, name: str) -> str:
    """Text in the encoding of its byte-order mark, or else in the first of ENCODINGS that fits."""
    from bs4 import UnicodeDammit  # slow to import, and an h5ad file does not need it

    for signature, refusal in UNREADABLE.items():
        if signature.match(content):
            raise GenepanelError(f"{name} {refusal}")
    text = UnicodeDammit(content, user_encodings=ENCODINGS).unicode_markup or ""
    if "\0" in text or CONTROL_CHARACTER.search(text[:1000]):
        raise GenepanelError(f"{name} is not a text table. See docs/formats.md for what can be read.")
    return text.lstrip("\ufeff")  # some programs add a second mark


def is_comment(cells: Sequence[str]) -> bool:
    return cells[0].lstrip().startswith(("#", "!"))


def filled(cells: Iterable[str]) -> int:
    return sum(map(bool, map(str.strip, cells)))


def has_short_header(header: Sequence[str], rows: Sequence[Sequence[str]]) -> bool:
    """R's write.table gives the row names no header. A trailing separator also adds a cell, but an empty one."""
    width = len(header) + 1
    longer = all(len(row) == width or filled(row) < 2 for row in rows)  # a footnote has one cell
    return longer and any(len(row) == width and row[-1].strip() for row in rows)


def of_usual_length(rows: Sequence[list[str]]) -> list[list[str]]:
    """Where all rows should be equally long, a damaged one must not decide how the header is read."""
    usual = median_high([len(row) for row in rows] or [0])
    return [row for row in rows if len(row) == usual]


def _parquet_as_csv(content: bytes, name: str) -> bytes:
    import pandas as pd

    try:
        table = pd.read_parquet(io.BytesIO(content))
    except (OSError, ValueError) as error:
        raise GenepanelError(f"{name} cannot be read ({error}). It may be cut short; copy it again.") from error
    return table.to_csv(index=not isinstance(table.index, pd.RangeIndex)).encode()


def _read_workbook(content: bytes, name: str) -> list[Table]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, warnings.catch_warnings():
            check_memory(name, sum(member.file_size for member in archive.infolist()), TEXT_COPIES, SMALLER)
            warnings.simplefilter("ignore")  # about styles, which do not matter here
            sheets = []
            for sheet in load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # some programs record a wrong size
                rows = [["" if cell is None else str(cell) for cell in row] for row in sheet.values]
                width = max((len(row) for row in rows if any(row)), default=0)
                if width and sheet.sheet_state == "visible":
                    lines = [_as_line(row, width) for row in rows]
                    sheets.append(Table(name, lines, "\t", sheet.title))
    except (zipfile.BadZipFile, KeyError, OSError, ValueError, SyntaxError) as error:
        raise GenepanelError(f"{name} is a damaged workbook, or a zip archive. Save it again, or unpack it.") from error
    if not sheets:
        raise GenepanelError(f"{name} is empty.")
    return sheets


def _as_line(cells: list[str], width: int) -> str:
    line = io.StringIO()
    if any(cells):
        csv.writer(line, csv.excel_tab).writerow(cells + [""] * (width - len(cells)))
    return line.getvalue().removesuffix(csv.excel_tab.lineterminator)


def _join_quoted_lines(lines: list[str], separator: str, name: str) -> None:
    """In place: a cell in quotes may hold line breaks."""
    for start, line in enumerate(lines):
        if line.count('"') % 2 == 0:
            continue
        following = (lines[index] for index in range(start, len(lines)))
        reader = csv.reader(chain(following, [""]), delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):  # a cell that is too long, which is reported when its line is split
            next(reader)
        stop = start + reader.line_num
        if stop > len(lines):
            raise _unreadable(name, start + 1, "the file ends inside quotes")
        lines[start:stop] = ["\n".join(lines[start:stop])] + [""] * (reader.line_num - 1)


def _unreadable(name: str, line: int, reason: str) -> GenepanelError:
    return GenepanelError(f"line {line} of {name} cannot be read ({reason}). Look for an unclosed quote.")


def read_bytes(path: Path) -> bytes:
    """Unpacked, if it is compressed. Reading stops as soon as the content is past its limit."""
    pieces = []
    with open_unpacked(path) as stream:
        size = 0 if path == STDIN else path.stat().st_size
        while piece := stream.read(PIECE):
            pieces.append(piece)
            size = max(size, (len(pieces) - 1) * PIECE + len(piece))
            check_memory(display_name(path), size, R_COPIES if is_r_data(pieces[0]) else TEXT_COPIES, SMALLER)
    return b"".join(pieces)


@contextmanager
def open_unpacked(path: Path) -> Iterator[IO[bytes]]:
    try:
        # By descriptor, so that the content tells the compression, and not a name that a browser left unchanged.
        with (
            nullcontext(sys.stdin.buffer) if path == STDIN else open(os.open(path, os.O_RDONLY), "rb") as file,  # noqa: PTH123
            xopen(file, "rb", threads=0) as stream,
        ):
            yield stream
    except FileNotFoundError:
        raise GenepanelError(f"{path} does not exist. Check the path.") from None
    except (PermissionError, IsADirectoryError) as error:
        raise GenepanelError(f"{path} cannot be read: {error.strerror}.") from error
    except GenepanelError:
        raise
    except Exception as error:  # each compression library has errors of its own
        raise GenepanelError(f"{display_name(path)} is cut short or damaged. Copy it again.") from error


def _find_separator(lines: list[str]) -> str:
    """The separator found on most of the first lines. Decimal commas are not chosen, as the header has none."""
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
    # Under a header of one bare word, spaces are part of the names.
    spaced = [" " in line.strip() for line in unquoted]
    return (
        " "
        if sum(spaced) > len(spaced) / 2 and (spaced[0] or unquoted[0] == "x" or median(map(len, unquoted)) > 60)
        else "\t"
    )
