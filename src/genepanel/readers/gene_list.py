"""Reading a list of genes, in the shapes that people and their tools write."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile, zip_longest
from pathlib import Path

from genepanel.errors import GenepanelError, listing, suggestion
from genepanel.limits import MOST_LISTED, check_limit
from genepanel.output.tsv import unprotect
from genepanel.readers.features import ENSEMBL, ID_COLUMNS, SYMBOL_COLUMNS
from genepanel.readers.numbers import is_number
from genepanel.readers.table import STDIN, Sheet, Table, column_key, filled, is_comment, read_tables

GENE_HEADERS = (
    *("gene", "genes", *SYMBOL_COLUMNS, "marker", "markers", "markergene", "markergenes", "names", "name"),
    *("target", "targets", "feature", "features", *ID_COLUMNS),
)
GROUP_HEADERS = ("celltype", "cluster", "clustername", "group", "type")
PADDING = ("", "NA", "nan", "NaN", "#N/A")  # what R and pandas fill short columns with
COMMENT = re.compile(r"\s+#(?!\d).*")  # "Cluster #3" is a name
PROSE = re.compile(r".*\b[A-Za-z][a-z]{2,}\b.* .*|.* .*\b[A-Za-z][a-z]{2,}\b.*")


@dataclass(frozen=True)
class GeneList:
    name: str
    genes: Sequence[str]
    """In order, without repeats."""
    ids: dict[str, str] = field(default_factory=dict)
    """The Ensembl ID beside a gene, where the list has both."""
    headers: Sequence[str] = ()
    """A first row that was taken for the names of columns, with no proof."""
    note: str = ""
    prose: Sequence[str] = ()
    """Lines of words that were taken for a title or a footnote."""


@dataclass
class _Found:
    groups: dict[str, list[str]]
    ordered: list[str]
    ids: dict[str, str] = field(default_factory=dict)
    headers: Sequence[str] = ()
    prose: Sequence[str] = ()


def read_gene_list(path: Path) -> GeneList:
    """FILE:NAME takes one column, sheet, cluster or gene set of a file that has several."""
    name, part = "stdin" if path == STDIN else str(path), None
    if not path.exists():
        splits = ((name[:colon], name[colon + 1 :]) for colon, letter in enumerate(name) if letter == ":")
        path, part = next(((Path(file), rest) for file, rest in splits if Path(file).is_file()), (path, None))
    tables = read_tables(path)
    gene_sets = path.name.lower().endswith((".gmt", ".gmt.gz"))
    found = [_read_table(table, gene_sets) for table in tables]
    groups = found[0].groups
    if len(tables) > 1:
        # Beside sheets with a gene column, one without is a page of notes.
        headed = [any(_gene_column(cells) is not None for _, cells in table.rows()) for table in tables]
        kept = [(t, f) for t, f, has in zip(tables, found, headed, strict=True) if has or not any(headed)]
        found, groups = [f for _, f in kept], {t.title: f.ordered for t, f in kept if isinstance(t, Sheet)}
    if part is not None and part not in groups:
        raise GenepanelError(f"{path} has no list called {part}. {suggestion(part, groups)}")
    genes = _distinct(groups[part] if part is not None else (gene for one in found for gene in one.ordered))
    prose = [line for one in found for line in one.prose]
    genes, prose = (genes, prose) if genes else (prose, [])
    if not genes:
        raise GenepanelError(f"{name} lists no genes.")
    check_limit(name, len(genes), MOST_LISTED)
    note = ""
    if part is None and len(groups) > 1:
        note = f"Took all {len(genes):,} genes of {listing(list(groups), 4)} in {name}. For one, write {name}:NAME."
    ids = {gene: id for one in found for gene, id in one.ids.items()}
    return GeneList(name, genes, ids, found[0].headers if part is None else (), note, prose)


def _read_table(table: Table, gene_sets: bool) -> _Found:
    rows = [_cleaned(cells, table.separator) for _, cells in table.rows() if not is_comment(cells)]
    if rows and (gene_sets or all(len(row) > 2 and row[1].startswith("http") for row in rows)):
        return _of_groups({row[0]: row[2:] for row in rows})
    for line, header in enumerate(rows[:10]):
        if _gene_column(header) is not None and _gene_column(next(iter(rows[line + 1 :]), [])) is None:
            return _read_headed(header, rows[line + 1 :])
    # Titles and footnotes: a lone cell of words, above or below everything else.
    content = [index for index, row in enumerate(rows) if filled(row) > 1 or not PROSE.fullmatch("".join(row))]
    start, stop = (content[0], content[-1] + 1) if content else (0, len(rows))
    return replace(_read_bare(rows[start:stop]), prose=["".join(row) for row in rows[:start] + rows[stop:]])


def _read_bare(rows: list[list[str]]) -> _Found:
    columns = [list(column) for column in zip_longest(*rows, fillvalue="") if any(column)]
    if len(rows) <= 1 or len(columns) == 1:
        return _Found({}, [cell for row in rows for cell in row if cell])
    if len(rows[0]) == len(rows[1]) - 1 and all(map(is_number, rows[1][1:])):  # R's row names
        return _Found({}, [row[0] for row in rows[1:]])
    text = [column for column in columns if not all(is_number(c) or c in PADDING for c in column[1:])] or columns[:1]
    numeric = [column for column in columns if column not in text]
    paired = len(text) == 2 and sum(bool(ENSEMBL.fullmatch(column[0])) for column in text) == 1
    if paired:
        ids, symbols = sorted(text, key=lambda column: not ENSEMBL.fullmatch(column[0]))
        return _Found(
            {}, [symbol or id for symbol, id in zip(symbols, ids, strict=True)], dict(zip(symbols, ids, strict=True))
        )
    if len(text) == 1:  # genes beside their scores or ranks
        return _Found({}, text[0][any(not is_number(column[0]) for column in numeric) :])
    found = _of_groups({column[0] or f"column {i + 1}": column[1:] for i, column in enumerate(text)})
    found.headers = [column[0] for column in text]
    return found


def _cleaned(cells: list[str], separator: str) -> list[str]:
    """Without a comment at the end of the line."""
    if separator == " ":
        cells = list(takewhile(lambda cell: not cell.startswith("#"), cells))
    commented = next((index for index, cell in enumerate(cells) if COMMENT.search(cell)), len(cells))
    return [unprotect(COMMENT.sub("", cell).strip()) for cell in cells[: commented + 1]]


def _gene_column(header: Sequence[str]) -> int | None:
    keys = [column_key(cell) for cell in header]
    return next((keys.index(key) for key in GENE_HEADERS if key in keys), None)


def _read_headed(header: list[str], rows: list[list[str]]) -> _Found:
    if rows and all(len(row) == len(header) + 1 for row in rows) and any(row[-1] for row in rows):
        header = ["", *header]  # R gives the row names no header
    keys, genes = [column_key(cell) for cell in header], _gene_column(header)
    assert genes is not None
    rows = [row + [""] * (len(header) - len(row)) for row in rows if row != header]
    if "selection" in keys:  # Spapros lists every gene, and flags its panel
        rows = [row for row in rows if row[keys.index("selection")].lower() != "false"]
    group = next((keys.index(key) for key in GROUP_HEADERS if key in keys), None)
    found = _Found({}, [])
    for row in rows:
        id = next((cell for cell in row if ENSEMBL.fullmatch(cell)), "")
        footnote = filled(row) == 1 and PROSE.fullmatch(row[genes]) and "," not in row[genes]
        if footnote or row[0].casefold() == "total":
            found.prose = [*found.prose, row[genes] or row[0]]
            continue
        names = [name.strip() for name in re.split("[,;]", row[genes] or id) if name.strip()]
        found.ordered += names
        if id and len(names) == 1:
            found.ids[names[0]] = id
        if group is not None:
            found.groups.setdefault(row[group], []).extend(names)
    return found


def _of_groups(groups: dict[str, list[str]]) -> _Found:
    groups = {name: [gene for gene in genes if gene not in PADDING] for name, genes in groups.items()}
    return _Found(groups, [gene for genes in groups.values() for gene in genes])


def _distinct(genes: Iterable[str]) -> list[str]:
    return [gene for gene in dict.fromkeys(genes) if gene]
