"""A lab's readout probes and primers, from a FASTA file, a table, or a plain list."""

import re
from pathlib import Path

from genepanel.data.reference import column_key
from genepanel.errors import GenepanelError, listing
from genepanel.readers.table import is_comment, read_tables

SHORTEST, LONGEST = 15, 60
# The way vendors write an order: /5Cy5/ACG TAC/3Bio/, or 5'-ACGTAC-3'.
DECORATION = re.compile(r"/[^/]*/|\[[^\]]*\]|(?i:(cy|af|alexa|atto)[a-z ]*\d[\w.]*-)|^\s*5['′’]-?|-?3['′’]\s*$|[\s*]")
DNA = re.compile(rf"[ACGT]{{{SHORTEST},{LONGEST}}}")


def read_sequences(path: Path) -> dict[str, str]:
    """By name, in the file's order. Those without a name are numbered."""
    table = read_tables(path)[0]
    lines = [line.strip() for line in table.lines if line.strip()]
    if lines[0].startswith(">"):
        records = (record.strip("\n").partition("\n") for record in f"\n{chr(10).join(lines)}".split("\n>")[1:])
        named = [(next(iter(header.split()), ""), _plain(bases)) for header, _, bases in records]
    else:
        rows = [[cell.strip() for cell in cells] for _, cells in table.rows() if not is_comment(cells)]
        named = _from_rows(
            [[" ".join(row)] for row in rows]
            if table.separator == " " and DNA.fullmatch(_plain("".join(rows[-1])))
            else rows,
            table.name,
        )
    if bad := [name or bases[:20] for name, bases in named if not DNA.fullmatch(bases)]:
        raise GenepanelError(
            f"in {table.name}, {listing(bad, 3)} is not a sequence of {SHORTEST} to {LONGEST} bases A, C, G and T."
        )
    sequences = {name or f"bit{number}": bases for number, (name, bases) in enumerate(named, 1)}
    if len(sequences) < len(named):
        raise GenepanelError(f"two sequences of {table.name} have the same name. Give each its own.")
    return sequences


def _plain(text: str) -> str:
    return DECORATION.sub("", text).upper()


def _without_digits(row: list[str], skipped: int = -1) -> list[str]:
    return [re.sub(r"\d+", "0", cell) for place, cell in enumerate(row) if cell and place != skipped][:1]


def _from_rows(rows: list[list[str]], source: str) -> list[tuple[str, str]]:
    width = max(map(len, rows), default=0)
    rows = [row + [""] * (width - len(row)) for row in rows]
    columns = [place for place in range(width) if any(DNA.fullmatch(_plain(row[place])) for row in rows)]
    if len(columns) != 1:
        cause = (
            "no column of sequences" if not columns else "several columns of sequences; keep the one that you ordered"
        )
        raise GenepanelError(f"{source} has {cause}.")
    # A header is a word. A first sequence with a typing error is not, and must not be skipped: the bits would shift.
    start = next(
        line
        for line, row in enumerate(rows)
        if len(re.findall("[ACGT]", cell := _plain(row[columns[0]]))) > max(8, 0.7 * len(cell))
    )
    header, rows = rows[start - 1] if start else [""] * width, rows[start:]
    if start and not header[columns[0]] and _without_digits(header) == _without_digits(rows[0], columns[0]):
        raise GenepanelError(f"in {source}, the row {next(filter(None, header), '')} has no sequence.")
    for place, title in enumerate(header):
        if column_key(title) in ("bit", "bitnumber") and all(row[place].isdecimal() for row in rows):
            rows = [row for _, row in sorted((int(row[place]), row) for row in rows)]
    others = [
        place for place in range(width) if place != columns[0] and len({row[place] for row in rows} - {""}) == len(rows)
    ]
    name = min(others, key=lambda place: rows[0][place].isdecimal(), default=None)
    return [("" if name is None else row[name], _plain(row[columns[0]])) for row in rows]
