"""Reading a list of genes, in the shapes that people and their tools write."""

import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise, takewhile, zip_longest
from pathlib import Path
from string import digits

from genepanel.data.reference import column_key
from genepanel.errors import GenepanelError, listing, suggestion
from genepanel.genes.lists import GeneList
from genepanel.genes.names import ENSEMBL
from genepanel.limits import MOST_LISTED, check_limit
from genepanel.output.tsv import unprotect
from genepanel.readers.features import ID_COLUMNS, NOT_GENES_BY_NAME, SYMBOL_COLUMNS
from genepanel.readers.numbers import are_row_numbers, is_number
from genepanel.readers.table import STDIN, Table, filled, has_short_header, is_comment, read_tables

GENE_HEADERS = (
    *("gene", "genes", *SYMBOL_COLUMNS, "marker", "markers", "markergene", "markergenes", "nsforestmarkers"),
    *("marker1", "officialgenesymbol", "names", "name", "target", "targets", "feature", "features", *ID_COLUMNS),
)
GROUP_HEADERS = (
    "celltype",
    "cluster",
    "clustername",
    "cellname",
    "group",
    "type",
    "set",
    "geneset",
    "pathway",
    "term",
    "gsname",
)
PARTNERS = [re.compile(rf"{side}s?(gene)?(symbol|name)?") for side in ("ligand", "receptor")]
UNNAMED = ("x", "V1", "0")  # how R and pandas head a column that has no name
PADDING = ("", "NA", "NaN", "#N/A")  # what R and pandas fill short columns with
COMMENT = re.compile(r"\s+#(?!\d).*")  # "Cluster #3" is a name
WORDS = re.compile(r".*\b[A-Za-z][a-z]{2,}\b.* .*|.* .*\b[A-Za-z][a-z]{2,}\b.*")
NOTE = re.compile(  # alone, for and by are fly genes
    r".*(: |\b(genes?|panels?|lists?|markers?|table|sources?|notes?)\b|\b(for|from|of|the|by|on) ).*|total", re.I
)
MARKUP = re.compile(r"[-*•]|```\w*|\[\d+\]")  # of Markdown, and of a vector that R printed
OPENING = re.compile(r"""^(.*(<-|=) *)?(c?\((?=['"])|[\[{])""")  # c(3)G is a fly gene
NEARLY_ALL = 0.9
CONTROL = re.compile("|".join(NOT_GENES_BY_NAME[kind] for kind in ("blanks", "control probes")), re.I)
JSON = re.compile(r'\s*(\{\s*["}]|\[\s*["\[\]{])')


def read_gene_list(path: Path) -> GeneList:
    """FILE:NAME takes one column, sheet, cluster or gene set of a file that has several."""
    name, part = "stdin" if path == STDIN else str(path), None
    if not path.exists():
        splits = ((name[:colon], name[colon + 1 :]) for colon, letter in enumerate(name) if letter == ":")
        path, part = next(((Path(file), rest) for file, rest in splits if Path(file).is_file()), (path, None))
    tables = read_tables(path)
    # Beside sheets with a gene column, one without is a page of notes.
    tables = [table for table in tables if any(gene_column(row) is not None for _, row in table.rows())] or tables
    found = [_read_table(table, path.name.lower().endswith((".gmt", ".gmt.gz"))) for table in tables]
    sheets = {table.sheet: list(one.genes) for table, one in zip(tables, found, strict=True) if table.sheet}
    groups = found[0].groups if len(found) == 1 and part not in sheets else sheets
    if part is not None and part not in groups:
        raise GenepanelError(f"{path} has no list called {part}. {suggestion(part, groups)}")
    genes = _distinct(groups[part] if part is not None else (gene for one in found for gene in one.genes))
    controls = set(filter(CONTROL.fullmatch, genes))
    genes = [gene for gene in genes if gene not in controls]
    if not genes:
        raise GenepanelError(f"{name} lists no genes.")
    check_limit(name, len(genes), MOST_LISTED)
    note = ""
    if part is None and len(groups) > 1:
        note = (
            f"Used all {len(genes):,} genes of {listing(list(groups), 4)} in {name}. To use one list, write "
            f"{name}:NAME."
        )
    if controls:
        note = f"{note} Left out the blanks and controls of {name}: {listing(sorted(controls), 2)}.".strip()
    kept = set(genes)
    pairs = [pair for one in found for pair in one.pairs if pair[0] in kept and ENSEMBL.fullmatch(pair[1])]
    named = [pair for pair in pairs if not ENSEMBL.fullmatch(pair[0])]
    prose = [line for one in found for line in one.prose]
    headers, whole = found[0].headers if part is None else (), len(dict(named)) >= NEARLY_ALL * len(genes)
    groups = {group: _distinct(own) for group, own in groups.items() if part in (None, group)}
    return GeneList(name, genes, dict(pairs), headers, note, prose, groups, pairs if whole else ())


def read_gene_sets(path: Path) -> GeneList:
    """As a gene list with groups. In a table of ligands and receptors, each row is a set."""
    rows = [[cell.strip() for cell in cells] for _, cells in read_tables(path)[0].rows()] if path.is_file() else []
    for line, header in enumerate(rows[:11]):
        sides = [
            next((place for place, cell in enumerate(header) if side.fullmatch(column_key(cell))), -1)
            for side in PARTNERS
        ]
        if min(sides) >= 0:
            shift = has_short_header(header, rows[line + 1 :])
            pairs = (
                [row[place + shift] for place in sides] for row in rows[line + 1 :] if len(row) > max(sides) + shift
            )
            # A complex is written as ITGA4_ITGB1 or ITGA4&ITGB1.
            groups = {
                " and ".join(pair): _distinct(re.split(r"[_&+,]\s*", "_".join(pair))) for pair in pairs if all(pair)
            }
            return GeneList(str(path), _distinct(gene for genes in groups.values() for gene in genes), groups=groups)
    return replace(read_gene_list(path), note="", headers=())


def _read_table(table: Table, gene_sets: bool) -> GeneList:
    if not table.sheet and JSON.match(text := "\n".join(table.lines)):
        return _read_json(text, table.name)
    rows = [_cleaned(cells, table.separator) for _, cells in table.rows() if not is_comment(cells)]
    rows = [row for row in rows if any(row)]
    if table.separator == " ":  # words of one name, or of a title, are not columns
        rows = [[" ".join(row)] if _is_phrase(row) else row for row in rows]
    if rows and (gene_sets or all(len(row) > 2 and row[1].startswith("http") for row in rows)):
        return _of_groups({row[0]: row[2:] for row in rows})
    if len(rows) > 1 and all(labelled := [re.fullmatch("(.+?): (.+)", " ".join(row)) for row in rows]):
        return _of_groups({line[1]: _names(line[2].replace(" ", ",")) for line in labelled if line})
    if all(filled(row) == 1 and row[0] for row in rows):
        return _read_column([row[0] for row in rows])
    for line, (header, below) in enumerate(pairwise(rows[:11])):
        if gene_column(header) is not None and gene_column(below) is None:
            listed = _read_headed(header, rows[line + 1 :])
            return replace(listed, prose=[*(cell for row in rows[:line] for cell in row if cell), *listed.prose])
    content = [index for index, row in enumerate(rows) if filled(row) > 1 or not WORDS.fullmatch("".join(row))]
    start, stop = (content[0], content[-1] + 1) if content else (0, len(rows))
    return replace(_read_bare(rows[start:stop], table.name), prose=["".join(r) for r in rows[:start] + rows[stop:]])


def _is_phrase(words: list[str]) -> bool:
    return any(re.fullmatch("[a-z]{3,}", word) for word in words[1:]) and not words[0].islower()


def _read_json(text: str, source: str) -> GeneList:
    """A list of names, lists of them by cell type, or the gene_panel.json of a Xenium panel."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise GenepanelError(
            f"{source} looks like JSON, but is not valid ({error}). Write one gene per line."
        ) from error
    with suppress(KeyError, TypeError, AttributeError):
        targets = [target["type"] for target in content["payload"]["targets"]]
        genes = [target["data"] for target in targets if target["descriptor"] == "gene"]
        pairs = [(gene["name"].strip(), gene.get("id", "").strip()) for gene in genes]
        return GeneList("", [symbol for symbol, _ in pairs], pairs=pairs)
    groups = content if isinstance(content, dict) else {"": content}
    if not all(isinstance(genes, list) and all(isinstance(gene, str) for gene in genes) for genes in groups.values()):
        raise GenepanelError(
            f"{source} is JSON, but not a list of genes. Write one gene per line, or give a run folder."
        )
    return _of_groups(groups)


def _read_column(cells: list[str]) -> GeneList:
    """A header may stand anywhere, as lists get pasted together."""
    cells = [cell for place, cell in enumerate(cells) if gene_column([cell]) is None and (place or cell not in UNNAMED)]
    plain = [index for index, cell in enumerate(cells) if not WORDS.fullmatch(cell) and not NOTE.fullmatch(cell)]
    edges = cells[: plain[0]] + cells[plain[-1] + 1 :] if plain else []
    kept = (cell for cell in cells if not (cell in edges and NOTE.fullmatch(cell)))
    return GeneList("", [gene for cell in kept for gene in ([cell] if cell in edges else _names(cell))], prose=edges)


def _read_bare(rows: list[list[str]], source: str) -> GeneList:
    columns = [list(column) for column in zip_longest(*rows, fillvalue="") if any(column)]
    if len(rows) == 1 and gene_column(rows[0]) is not None and any(map(_is_group_header, rows[0])):
        return GeneList("", [])  # the header of a marker table that has no rows
    if len(rows) <= 1 or len(columns) == 1:
        cells = (cell for row in rows for cell in row if gene_column([cell]) is None)
        return GeneList("", [gene for cell in cells for gene in _names(cell)])
    if has_short_header(rows[0], rows[1:2]) and all(map(is_number, rows[1][1:])):
        return GeneList("", [row[0] for row in rows[1:]])
    text = [column for column in columns if not _is_numeric(column[1:])] or columns[:1]
    numeric = [column for column in columns if column not in text]
    if len(text) == 2 and sum(bool(ENSEMBL.fullmatch(column[0])) for column in text) == 1:
        ids, symbols = sorted(text, key=lambda column: not ENSEMBL.fullmatch(column[0]))
        pairs = list(zip(symbols, ids, strict=True))
        return GeneList("", [symbol or id for symbol, id in pairs], pairs=pairs)
    if len(text) == 1 and not _is_group_header(text[0][0]):  # genes beside their scores or ranks
        return GeneList("", text[0][any(not is_number(column[0]) for column in numeric) :])
    # A column of one type's genes does not repeat itself, and is not headed cell_type.
    listed = [[cell for cell in column[1:] if cell not in (*PADDING, "nan")] for column in text]
    of_types = any(len(set(cells)) < 0.7 * len(cells) for cells in listed)
    of_types = of_types or any(_is_group_header(column[0]) for column in text)
    if of_types or not all(are_row_numbers(column[1:]) for column in numeric):
        raise GenepanelError(
            f"cannot tell which column of {source} holds the genes ({listing([c[0] for c in text], 4)}). Give that "
            "column the header gene."
        )
    groups = {
        column[0] or f"column {i + 1}": [g for c in column[1:] for g in _names(c)] for i, column in enumerate(text)
    }
    return replace(_of_groups(groups), headers=[column[0] for column in text])


def _is_group_header(cell: str) -> bool:
    return column_key(cell) in GROUP_HEADERS


def _is_numeric(cells: list[str]) -> bool:
    return any(cells) and all(is_number(cell) or cell in PADDING for cell in cells)


def _cleaned(cells: list[str], separator: str) -> list[str]:
    """Without a bullet at the start of the line, or a comment at its end."""
    cells = [cell.replace("\u200b", "") for cell in cells]  # a zero-width space, from a web page
    if MARKUP.fullmatch(cells[0]) and (separator == " " or len(cells) == 1):
        cells = cells[1:]
    if separator == " ":
        cells = list(takewhile(lambda cell: not cell.startswith("#"), cells))
    commented = next((index for index, cell in enumerate(cells) if COMMENT.search(cell)), len(cells))
    return [unprotect(COMMENT.sub("", cell).strip()) for cell in cells[: commented + 1]]


def _names(cell: str) -> list[str]:
    """Those in a cell, which may hold a list as Python or R prints one."""
    names = []
    for piece in re.split(r"""[,;]|(?<=['"])\s+(?=['"])""", cell):
        name = OPENING.sub("", piece.strip())
        if sum(map(name.count, ")]}")) > sum(map(name.count, "([{")):
            name = re.sub(r"[)\]}]$", "", name)
        names.append(re.sub(r"""^(['"])(.*)\1$""", r"\2", name))
    return [name for name in names if name]


def gene_column(header: Sequence[str]) -> int | None:
    keys = [column_key(cell) for cell in header]
    return next((keys.index(key) for key in GENE_HEADERS if key in keys), None)


def _read_headed(header: list[str], rows: list[list[str]]) -> GeneList:
    if has_short_header(header, rows):
        header = ["", *header]
    keys, column = [column_key(cell) for cell in header], gene_column(header)
    assert column is not None
    width = max(map(len, [header, *rows]))
    rows = [row + [""] * (width - len(row)) for row in rows if row != header]
    # The genes may go on under gene.1 or marker2, or past the last header.
    columns = [place for place, key in enumerate(keys) if key.rstrip(digits) == keys[column].rstrip(digits)]
    columns += [] if any(keys[columns[-1] + 1 :]) else range(columns[-1] + 1, width)
    if "selection" in keys:  # Spapros lists every gene, and flags its panel
        rows = [row for row in rows if row[keys.index("selection")].lower() != "false"]
    group = next((keys.index(key) for key in GROUP_HEADERS if key in keys), None)
    genes, pairs, prose, groups = [], [], [], dict[str, list[str]]()
    for row in rows:
        if row[0].casefold() == "total" or (
            filled(row) == 1 and WORDS.fullmatch(row[column]) and NOTE.fullmatch(row[column])
        ):
            prose.append(row[column] or row[0])
            continue
        id = next((cell for cell in row if ENSEMBL.fullmatch(cell)), "")
        further = [row[place] for place in columns if place != column and not is_number(row[place])]
        cells = [row[column] or id, *(cell for cell in further if cell != id)]
        genes += (names := [name for cell in cells for name in _names(cell) if name not in PADDING])
        if id and len(names) == 1:
            pairs.append((names[0], id))
        if group is not None:
            groups.setdefault(row[group], []).extend(names)
    return GeneList("", genes, prose=prose, groups=groups, pairs=pairs)


def _of_groups(groups: dict[str, list[str]]) -> GeneList:
    """Drosophila has a gene called nan. If nan repeats, it is padding."""
    cells = [gene for genes in groups.values() for gene in genes]
    padding = (*PADDING, "nan") if cells.count("nan") > 1 else PADDING
    groups = {name: [gene for gene in genes if gene not in padding] for name, genes in groups.items()}
    return GeneList("", [gene for gene in cells if gene not in padding], groups=groups)


def _distinct(genes: Iterable[str]) -> list[str]:
    return [gene for gene in dict.fromkeys(genes) if gene]
