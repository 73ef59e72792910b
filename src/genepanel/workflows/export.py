"""From a panel to what the next tool takes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from genepanel.errors import GenepanelError, listing
from genepanel.exports import layouts
from genepanel.exports.balance import assign_rounds, assign_words, peak, random_peak
from genepanel.exports.codes import code_for
from genepanel.feedback import Messages
from genepanel.options import ExportOptions, validated
from genepanel.readers.features import ENSEMBL
from genepanel.readers.gene_list import GeneList
from genepanel.readers.gene_match import GeneIndex, date_advice, warn_of_prose
from genepanel.readers.load import Data, load_reference
from genepanel.report.stored_run import StoredRun, is_run_folder, read_panel, read_run

ROUND_CHANNELS, STARFISH_CHANNELS = 3, 2


@dataclass
class _Panel:
    genes: list[str]
    ids: list[str]
    expression: np.ndarray | None = None
    """Types × genes, in mean counts."""


def run_export(source: Path, given: Mapping[str, Any], data: "Data | None", messages: Messages) -> str:
    options, listed = validated(ExportOptions, given), read_panel(source)
    if listed.note:
        messages.note(listed.note)
    if dates := date_advice(list(listed.genes)):
        raise GenepanelError(f"{listed.name} cannot be ordered from.{dates}")
    panel = _Panel(list(listed.genes), [listed.ids.get(gene, gene) for gene in listed.genes])
    balanced = options.format in ("merlin", "starfish", "rounds")
    run = read_run(source) if is_run_folder(source) else None
    if data is not None:
        panel = _look_up(listed, data, options, balanced, messages)
    elif run and balanced and run.report.input.values == "counts":
        panel.expression = _expression_of_run(run, given, messages)
    elif listed.headers:
        messages.warn(
            f"The first row of {listed.name} ({listing(listed.headers, 3)}) was taken for headers, not genes."
        )
    if data is None:
        warn_of_prose(listed.name, listed.prose, messages)
    ids = [id.partition(".")[0] if ENSEMBL.fullmatch(id) else "" for id in panel.ids]
    unknown = [gene for gene, id in zip(panel.genes, ids, strict=True) if not id]

    if options.format == "list":
        if options.ids and unknown:
            raise GenepanelError(
                f"no Ensembl ID is known for {listing(unknown)}. Give --data that has them, or leave out --ids."
            )
        return "".join(f"{name}\n" for name in (ids if options.ids else panel.genes))
    if options.format == "xenium":
        if unknown:
            messages.warn(f"No Ensembl ID is known for {listing(unknown)}. Fill them in, or give --data that has them.")
        return layouts.xenium_table(panel.genes, ids)
    if panel.expression is None:
        messages.note("Without a reference of counts, bright genes could not be spread out. --data gives one.")
    if options.format == "rounds":
        channels = options.channels or ROUND_CHANNELS
        rounds = assign_rounds(panel.expression, len(panel.genes), channels)
        words = np.eye(rounds.max() + 1)[rounds]
        _report_gain(panel.expression, words, "round", options.seed, messages)
        return layouts.rounds_table(panel.genes, ids, rounds, channels)
    words = code_for(len(panel.genes), options.bits)
    words = words[assign_words(np.ones((1, len(panel.genes))) if panel.expression is None else panel.expression, words)]
    messages.note(f"{words.shape[1]} bits: {len(panel.genes):,} genes and {len(words) - len(panel.genes):,} blanks.")
    _report_gain(panel.expression, words, "bit", options.seed, messages)
    if options.format == "merlin":
        return layouts.merlin_codebook(panel.genes, ids, words)
    return layouts.starfish_codebook(panel.genes, words, options.channels or STARFISH_CHANNELS)


def _look_up(listed: GeneList, data: Data, options: ExportOptions, balanced: bool, messages: Messages) -> _Panel:
    """The reference's own spelling and ID for each gene, and its expression if that is needed."""
    reference = load_reference(data, options, messages, listed.genes)
    profiles, genes, preference = None, reference.genes, None
    balanced = balanced and reference.values == "counts"
    repeated = {name.casefold() for name, count in Counter(genes.names).items() if count > 1}
    if balanced or any(gene.casefold() in repeated and gene not in listed.ids for gene in listed.genes):
        from genepanel.data.dataset import prepare
        from genepanel.data.profiles import Profiles  # these bring in torch, which a plain list can do without

        dataset = prepare(reference, options, Messages())
        profiles, genes, preference = Profiles(dataset, options.seed), dataset.genes, dataset.variances
    index = GeneIndex(genes, reference.name, preference)
    found = index.match(listed, options.ignore_missing, messages)
    columns = list(
        dict.fromkeys(name if (column := index.find_listed(listed, name)) is None else column for name in listed.genes)
    )
    names = [genes.names[c] if isinstance(c, int) else c for c in columns]
    ids = [
        (genes.ids[c] if isinstance(c, int) else "") or listed.ids.get(name, name)
        for c, name in zip(columns, names, strict=True)
    ]
    if profiles is None or not balanced:
        return _Panel(names, ids)
    expression = np.zeros((len(profiles.counts), len(columns)))
    expression[:, [isinstance(column, int) for column in columns]] = profiles.counts[:, found.columns]
    return _Panel(names, ids, expression)


def _expression_of_run(run: StoredRun, given: Mapping[str, Any], messages: Messages) -> np.ndarray | None:
    needed = [*run.report.input.paths, given.get("metadata") or run.report.options["metadata"] or "."]
    if not run.report.input.paths or not all(Path(path).exists() for path in needed):
        return None
    from genepanel.data.profiles import Profiles
    from genepanel.workflows.replay import locate_data, replay_dataset, replay_options

    options = replay_options(ExportOptions, run, given)
    counts = Profiles(replay_dataset(run, locate_data(run, None), options, Messages()), options.seed).counts
    messages.note(f"Expression comes from {run.report.input.name}.")
    return np.column_stack(
        [np.zeros(len(counts)) if g.column is None else counts[:, g.column] for g in run.report.genes]
    )


def _report_gain(expression: np.ndarray | None, words: np.ndarray, image: str, seed: int, messages: Messages) -> None:
    if expression is not None and expression.any():
        ours, chance = peak(expression, words[: expression.shape[1]]), random_peak(expression, words, seed)
        messages.note(
            f"The brightest {image} of any cell type has {ours:.3g} counts a cell, against {chance:.3g} for a random "
            f"assignment ({ours / chance - 1:+.0%})."
        )
