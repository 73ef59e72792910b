"""A codebook or a plan of rounds that was ordered earlier: MERlin's, MERSCOPE's, starfish's, or our table of rounds."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from genepanel.data.reference import column_key
from genepanel.errors import GenepanelError, listing
from genepanel.output.tsv import unprotect
from genepanel.readers.gene_list import CONTROL, JSON, gene_column
from genepanel.readers.table import is_comment, read_tables

MOST_BITS, MOST_SLOTS = 1000, 100_000
BIT = re.compile(r"[01]([.,]0*)?(e[-+]?0+)?", re.I)


@dataclass(frozen=True)
class Codebook:
    source: str
    names: list[str]
    """For each row. In a plan of rounds, a row is a channel of a round, and has no name if it is unused."""
    ids: list[str]
    words: np.ndarray | None
    """Rows × bits. None for a plan of rounds."""
    bit_names: list[str] = field(default_factory=list)
    channels: int | None = None

    def is_blank(self, row: int) -> bool:
        return not self.names[row] or CONTROL.fullmatch(self.names[row]) is not None


def read_codebook(path: Path) -> Codebook:
    table = read_tables(path)[0]
    if not table.sheet and JSON.match(text := "\n".join(table.lines)):
        return _checked(_read_starfish(text, table.name))
    rows = [[unprotect(cell.strip()) for cell in cells] for _, cells in table.rows() if not is_comment(cells)]
    start = next((line for line, row in enumerate(rows[:-1]) if gene_column(row) is not None), None)
    if start is None:
        raise GenepanelError(
            f"{table.name} is not a codebook. It needs a column called name or gene, and at least one row."
        )
    header, keys = rows[start], [column_key(cell) for cell in rows[start]]
    body = [(row + [""] * len(header))[: len(header)] for row in rows[start + 1 :]]
    columns = [list(column) for column in zip(*body, strict=True)]
    names = columns[gene_column(header) or 0]
    ids = next((columns[keys.index(key)] for key in ("id", "geneid", "transcriptid") if key in keys), [""] * len(body))
    if {"round", "channel"} <= set(keys):
        return _read_rounds(names, ids, columns[keys.index("round")], columns[keys.index("channel")], table.name)
    if "barcode" in keys:  # MERlin's older layout names the bits in a line above the header
        words = [list(word.replace(" ", "")) for word in columns[keys.index("barcode")]]
        bit_names = next(([cell for cell in row[1:] if cell] for row in rows[:start] if row[0] == "bit_names"), [])
    else:
        bits = [
            place
            for place, column in enumerate(columns)
            if 2 * sum(bool(BIT.fullmatch(cell)) for cell in column) > len(column)
        ]
        words, bit_names = [[row[place] for place in bits] for row in body], [header[place] for place in bits]
    if bad := [
        n
        for n, word in zip(names, words, strict=True)
        if not word or len(word) != len(words[0]) or not all(map(BIT.fullmatch, word))
    ]:
        raise GenepanelError(
            f"in {table.name}, the codewords of {listing(bad, 3)} are not rows of 0 and 1 of equal length. If a "
            "spreadsheet changed them, give the original file."
        )
    return _checked(
        Codebook(table.name, names, ids, np.array([[int(bit[0]) for bit in word] for word in words]), bit_names)
    )


def _read_starfish(text: str, source: str) -> Codebook:
    try:
        mappings = json.loads(text)["mappings"]
        names = [str(one["target"]) for one in mappings]
        lit = [
            [(int(bit.get("r", 0)), int(bit.get("c", 0))) for bit in one["codeword"] if bit.get("v", 1)]
            for one in mappings
        ]
        rounds, channels = np.max([bit for word in lit for bit in word], 0) + 1
        if rounds * channels > MOST_BITS or min(min(bit) for word in lit for bit in word) < 0:
            raise ValueError("its rounds or channels are out of range")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise GenepanelError(f"{source} is not a starfish codebook ({error}).") from error
    words = np.zeros((len(names), rounds * channels), int)
    for word, bits in zip(words, lit, strict=True):
        word[[r * channels + c for r, c in bits]] = 1
    return Codebook(source, names, [""] * len(names), words, channels=int(channels))


def _read_rounds(names: list[str], ids: list[str], rounds: list[str], channels: list[str], source: str) -> Codebook:
    if not all(re.fullmatch(r"[1-9]\d*", cell) for cell in (*rounds, *channels)):
        raise GenepanelError(f"the rounds and channels of {source} must be whole numbers from 1.")
    width = max(map(int, channels))
    slots = [(int(r) - 1) * width + int(c) - 1 for r, c in zip(rounds, channels, strict=True)]
    if len(set(slots)) < len(slots) or max(slots) > MOST_SLOTS:
        raise GenepanelError(f"{source} has two genes in one channel of a round, or an invalid number of rounds.")
    by_slot = dict(zip(slots, zip(names, ids, strict=True), strict=True))
    rows = [by_slot.get(slot, ("", "")) for slot in range(max(slots) + 1)]
    return Codebook(source, [name for name, _ in rows], [id for _, id in rows], None, channels=width)


def _checked(book: Codebook) -> Codebook:
    assert book.words is not None
    counts = Counter(map(bytes, book.words))
    if shared := [
        name for name, word in zip(book.names, book.words, strict=True) if word.any() and counts[bytes(word)] > 1
    ]:
        raise GenepanelError(f"{listing(shared, 4)} share a codeword in {book.source}, so it cannot be decoded.")
    return book
