"""From a panel to what the next tool takes."""

from pathlib import Path
from typing import Any

from genepanel.api.arguments import Genes, Input, PathLike, as_data, as_gene_list, take_lists, warn
from genepanel.errors import GenepanelError, UsageError
from genepanel.exports.layouts import _write
from genepanel.exports.order import gather_order, without
from genepanel.messages import Messages
from genepanel.options import ExportOptions, validated
from genepanel.readers.gene_sources import GeneSources


def export(
    panel: Genes,
    format: str = "list",
    *,
    data: "Input | None" = None,
    out: PathLike | None = None,
    force: bool = False,
    messages: Messages | None = None,
    **options: Any,
) -> str:
    """The text of a list, an order, a codebook or a plan of rounds. A run always gives the same words.

    `data` is a reference to take IDs from. For a bare list it also serves to spread out bright genes.
    xenium-reference takes a run or a reference, writes the archive `out`, and gives its path.
    `messages` collects notes, and warnings in place of raising them.
    """
    sources, said = None if data is None else as_data(data), messages or Messages()
    lists = take_lists(options, [*(sources or []), panel])
    settings = validated(ExportOptions, {"format": format, **options}, str)
    if (out is None) == (format == "xenium-reference"):
        raise UsageError("--format xenium-reference needs --out FILE.zip. Other formats are printed, and take none.")
    if "exclude" in lists and settings.coded:
        raise UsageError("--exclude is for orders. A codebook holds the whole panel.")
    naming = GeneSources.read(settings.annotation, lists.get("candidates"))
    if "candidates" in lists and not naming.vendor:
        raise GenepanelError(f"{lists['candidates'].name} lacks a vendor's Ensembl IDs.")
    if out is not None:
        from genepanel.exports.xenium_reference import export_reference  # anndata is slow to import

        export_reference(panel, sources, Path(out), options, naming, force, said)
        text = f"{out}\n"
    else:
        listed = as_gene_list("the panel", panel)
        order = gather_order(listed, sources, settings, options, naming, said)
        text = _write(without(order, listed, lists["exclude"], said) if "exclude" in lists else order, settings, said)
    warn([] if messages else said.warnings)
    return text
