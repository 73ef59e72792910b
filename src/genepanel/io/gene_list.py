"""Reading a list of genes."""

from pathlib import Path

from genepanel.errors import GenepanelError
from genepanel.io.table import column_key, display_name, is_comment, read_tables


def read_gene_list(path: Path) -> list[str]:
    """The names in order, without repeats: one a line, or the gene column of a table."""
    rows = [cells for _, cells in read_tables(path)[0].rows() if not is_comment(cells)]
    header = [column_key(cell) for cell in rows[0]] if rows else []
    if "gene" in header:
        rows = [row[header.index("gene") :][:1] for row in rows[1:]]
    names = list(dict.fromkeys(cell.strip() for row in rows for cell in row if cell.strip()))
    if not names:
        raise GenepanelError(f"{display_name(path)} lists no genes.")
    return names
