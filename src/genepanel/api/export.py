"""From a panel to what the next tool takes."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from genepanel.api.arguments import Genes, Input, PathLike, as_data, as_gene_list, take_lists, warn
from genepanel.api.order import gather_order, without
from genepanel.errors import GenepanelError, UsageError, counted, listing
from genepanel.exports import layouts
from genepanel.exports.balance import assign_rounds, assign_words, peak, random_peak
from genepanel.exports.codes import code_for
from genepanel.exports.order import Order
from genepanel.feedback import Messages
from genepanel.options import ExportOptions, validated
from genepanel.readers.gene_annotation import Naming
from genepanel.readers.names import ENSEMBL

ROUND_CHANNELS, STARFISH_CHANNELS = 3, 2
REMEDY = "Give an --annotation that has them, or correct those rows by hand."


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
    naming = Naming.read(settings.annotation, lists.get("candidates"))
    if "candidates" in lists and not naming.vendor:
        raise GenepanelError(f"{lists['candidates'].name} lacks a vendor's Ensembl IDs.")
    if out is not None:
        from genepanel.api.export_reference import export_reference  # anndata is slow to import

        export_reference(panel, sources, Path(out), options, naming, force, said)
        text = f"{out}\n"
    else:
        listed = as_gene_list("the panel", panel)
        order = gather_order(listed, sources, settings, options, naming, said)
        text = _write(without(order, listed, lists["exclude"], said) if "exclude" in lists else order, settings, said)
    warn([] if messages else said.warnings)
    return text


def _write(panel: Order, options: ExportOptions, messages: Messages) -> str:
    names, ids = [gene.name for gene in panel.genes], [gene.id for gene in panel.genes]
    unknown = [gene.name for gene in panel.genes if not gene.id]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        messages.warn(f"Several features of the panel are one gene, which is written twice: {listing(repeated)}.")
    if lacking := [gene.name for gene in panel.genes if gene.has_probes is False]:
        messages.warn(f"The vendor's list lacks {listing(lacking)}, so there may be no probes to order.")
    if options.format == "list":
        if options.ids and unknown:
            raise GenepanelError(
                f"no Ensembl ID is known for {listing(unknown)}. Give --annotation with them, or leave out --ids."
            )
        return "".join(f"{name}\n" for name in (ids if options.ids else names))
    if not options.coded:
        if unknown:
            messages.warn(f"No Ensembl ID is known for {listing(unknown)}. {REMEDY}")
        if nameless := list(filter(ENSEMBL.fullmatch, names)):
            messages.warn(f"No symbol is known for {listing(nameless)}. {REMEDY}")
        return (layouts.xenium_table if options.format == "xenium" else layouts.order_table)(panel.genes)
    if panel.expression is None:
        messages.note("Without counts, bright genes could not be spread out. For a bare list, --data gives them.")
    if options.format == "rounds":
        channels = options.channels or ROUND_CHANNELS
        rounds = assign_rounds(panel.expression, len(panel.genes), channels)
        _report_gain(panel.expression, np.eye(rounds.max() + 1)[rounds], "round", options.seed, messages)
        return layouts.rounds_table(names, ids, rounds, channels)
    words = code_for(len(panel.genes), options.bits)
    words = words[assign_words(np.ones((1, len(panel.genes))) if panel.expression is None else panel.expression, words)]
    blanks = counted(len(words) - len(names), "blank")
    messages.note(f"{words.shape[1]} bits: {counted(len(names), 'gene')} and {blanks}.")
    _report_gain(panel.expression, words, "bit", options.seed, messages)
    if options.format == "merlin":
        return layouts.merlin_codebook(names, ids, words, options.bit_names)
    return layouts.starfish_codebook(names, words, options.channels or STARFISH_CHANNELS)


def _report_gain(expression: np.ndarray | None, words: np.ndarray, image: str, seed: int, messages: Messages) -> None:
    if expression is not None and expression.any():
        ours, chance = peak(expression, words[: expression.shape[1]]), random_peak(expression, words, seed)
        messages.note(
            f"The brightest {image} of any cell type has {ours:.3g} counts a cell, against {chance:.3g} for a random "
            f"assignment ({ours / chance - 1:+z.0%})."
        )
