"""Export a panel in the format of another tool."""

from typing import Any

from genepanel.api.arguments import (
    Genes,
    Input,
    PathLike,
    as_data,
    as_gene_list,
    as_run_or_data,
    output_file,
    take_lists,
    warn,
)
from genepanel.errors import GenepanelError, UsageError
from genepanel.exports.layouts import format_order
from genepanel.exports.order import gather_order, without
from genepanel.genes.lists import join_lists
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
    """Return the text of a list, an order, a codebook or a plan of rounds. A run always gives the same codewords.

    `data` is a reference that supplies gene IDs. For a plain gene list, it is also used to spread out bright genes.
    xenium-reference takes a run or a reference, writes the archive `out`, and returns its path. If `messages` is
    given, it collects the notes and warnings, and no warning is raised.
    """
    sources, said = None if data is None else as_data(data), messages or Messages()
    lists = take_lists(options, [*(sources or []), panel])
    settings = validated(ExportOptions, {"format": format, **options}, str)
    if (out is None) == (format == "xenium-reference"):
        raise UsageError(
            "--format xenium-reference needs --out FILE.zip. Other formats are printed, and do not take --out."
        )
    if "exclude" in lists and (settings.coded or out is not None):
        raise UsageError(f"--exclude applies only to order formats, not to --format {format}.")
    if without_ids := [listed.name for listed in lists.get("candidates", ()) if not listed.pairs]:
        raise GenepanelError(f"{without_ids[0]} lacks the Ensembl IDs that the vendor needs.")
    naming = GeneSources.read(settings.annotation, lists.get("candidates", ()))
    if out is not None:
        from genepanel.exports.xenium_reference import export_reference  # anndata is slow to import

        source = as_run_or_data(panel)
        archive = output_file(out, "export", ".zip", force, source, sources, settings)
        export_reference(source, sources, archive, options, naming, said)
        text = f"{out}\n"
    else:
        listed = as_gene_list("the panel", panel)
        order = gather_order(listed, sources, settings, options, naming, said)
        if "exclude" in lists:
            order = without(order, listed, join_lists(lists["exclude"]), said)
        text = format_order(order, settings, said)
    warn([] if messages else said.warnings)
    return text
