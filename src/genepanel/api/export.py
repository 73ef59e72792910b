"""From a panel to what the next tool takes."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from genepanel.api.arguments import Genes, Input, as_data, as_gene_list, check_one_stdin, warn
from genepanel.data.sample import read_sample
from genepanel.errors import GenepanelError, UsageError, listing
from genepanel.exports import layouts
from genepanel.exports.balance import assign_rounds, assign_words, peak, random_peak
from genepanel.exports.codes import code_for
from genepanel.feedback import Messages
from genepanel.options import BY_CELL, DataOptions, ExportOptions, ReadOptions, flag, validated
from genepanel.readers.gene_list import GeneList
from genepanel.readers.gene_match import GeneIndex, warn_of_prose
from genepanel.readers.load import Data, load_reference
from genepanel.readers.names import ENSEMBL, date_advice, split_name
from genepanel.run.lists import RunList
from genepanel.run.replay import locate_data, replay_options, replay_sample
from genepanel.run.run import Run

ROUND_CHANNELS, STARFISH_CHANNELS = 3, 2
SHAPE_THE_WORDS = set(DataOptions.model_fields) - set(ReadOptions.model_fields)


@dataclass
class _Panel:
    genes: list[str]
    ids: list[str]
    expression: np.ndarray | None = None
    """Types × genes, in mean counts."""


def export(
    panel: Genes, format: str = "list", *, data: "Input | None" = None, messages: Messages | None = None, **options: Any
) -> str:
    """The text of a list, a Xenium table, a codebook or a plan of rounds. A run always gives the same words.

    `data` is a reference to take IDs from. For a bare list it also serves to spread out bright genes.
    `messages` collects notes, and warnings in place of raising them.
    """
    settings, said = validated(ExportOptions, {"format": format, **options}, str), messages or Messages()
    sources = None if data is None else as_data(data)
    check_one_stdin(panel, settings.metadata, *(sources or []))
    listed = as_gene_list("the panel", panel)
    if listed.note:
        said.note(listed.note)
    if dates := date_advice(listed.genes):
        if not (isinstance(listed, RunList) and settings.coded):  # a run keeps its codebook
            raise GenepanelError(f"{listed.name} cannot be ordered from.{dates}")
        said.warn(f"In {listed.name}:{dates}")
    run = listed.run if isinstance(listed, RunList) else None
    if run and run.report.mean_counts is None and listed.name != run.name and settings.coded:
        # Version 1 gave a run's panel.txt words of its own, which a lab may have ordered.
        said.warn(f"{listed.name} is exported as a bare list. The run folder {run.name} gives other words.")
        run = None
    if run:
        found = _of_run(run, listed, sources, settings, options, said)
    elif sources:
        found = _look_up(listed, sources, settings, said)
    else:
        found = _as_listed(listed, options, said)
    text = _write(found, settings, said)
    warn([] if messages else said.warnings)
    return text


def _as_listed(listed: GeneList, given: Mapping[str, Any], messages: Messages) -> _Panel:
    if unused := [flag(name) for name in given if name in DataOptions.model_fields]:
        raise UsageError(f"{listing(unused)} can only describe a reference. Give one with --data.")
    if listed.headers:
        messages.warn(
            f"The first row of {listed.name} ({listing(listed.headers, 3)}) was taken for headers, not genes."
        )
    warn_of_prose(listed.name, [line for line in listed.prose if line not in listed.genes], messages)
    if doubtful := [repr(line) for line in listed.prose if line in listed.genes]:
        messages.warn(f"Took {listing(doubtful, 3)} in {listed.name} for genes. Start a title or a note with #.")
    return _with_own_ids(listed)


def _with_own_ids(listed: GeneList) -> _Panel:
    parts = {gene: split_name(gene) for gene in listed.genes}
    ids = [listed.ids.get(gene) or id or symbol for gene, (symbol, id) in parts.items()]
    return _Panel([symbol for symbol, _ in parts.values()], ids)


def _look_up(listed: GeneList, data: Data, options: ExportOptions, messages: Messages) -> _Panel:
    """The reference's own spelling and ID for each gene, and its expression if that is needed."""
    reference = load_reference(data, options, messages, listed.genes)
    profiles, genes, balanced = None, reference.genes, options.coded and reference.values == "counts"
    repeated = {name.casefold() for name, count in Counter(genes.names).items() if count > 1}
    if balanced or any(gene.casefold() in repeated and gene not in listed.ids for gene in listed.genes):
        from genepanel.exports.mean_counts import codebook_profiles, counts_of  # a plain list can do without torch

        options = options.model_copy(update={"split_by": options.split_by or BY_CELL})
        sample = read_sample(reference, options, Messages(), keep_copies=True)
        profiles, genes = codebook_profiles(sample, options), sample.genes
    index = GeneIndex(genes, reference.name, profiles.split.variances if profiles else None)
    matched = index.match(listed, options.ignore_missing, messages, kept=True).found
    found = list(dict.fromkeys(name if column is None else column for name, column in matched.items()))
    columns = [column if isinstance(column, int) else None for column in found]
    names = [genes.names[column] if isinstance(column, int) else column for column in found]
    ids = [
        ("" if column is None else genes.ids[column]) or listed.ids.get(name, name)
        for column, name in zip(columns, names, strict=True)
    ]
    return _Panel(names, ids, counts_of(profiles, columns) if profiles and balanced else None)


def _of_run(
    run: Run,
    listed: GeneList,
    data: "Data | None",
    options: ExportOptions,
    given: Mapping[str, Any],
    messages: Messages,
) -> _Panel:
    """Other data adds only the IDs that the run lacks."""
    for name in SHAPE_THE_WORDS.intersection(given):
        if given[name] != run.report.options[name]:
            raise UsageError(f"{flag(name)} cannot change for a run, whose codebook is fixed. Leave it out.")
    panel = _with_own_ids(listed)
    if options.coded:  # a codebook stays as it was, to the letter
        panel = _Panel(list(listed.genes), [listed.ids.get(gene, gene) for gene in listed.genes])
    if data is not None:
        reading = validated(ReadOptions, options.model_dump(include=set(ReadOptions.model_fields)))
        reference = load_reference(data, reading, Messages(), listed.genes)
        index = GeneIndex(reference.genes, reference.name)
        for place, gene in enumerate(panel.genes):
            if not ENSEMBL.fullmatch(panel.ids[place]) and (column := index.find(gene)) is not None:
                panel.ids[place] = reference.genes.ids[column]
    if options.coded and not run.report.genes:
        raise UsageError("a codebook needs a whole run. Use select with its report, or evaluate with out.")
    if options.coded and (counts := mean_counts_of(run, data, given)):
        panel.expression = np.array(list(counts.values()))
    return panel


def mean_counts_of(run: Run, data: "Data | None", given: Mapping[str, Any]) -> dict[str, list[float]]:
    """Format version 1 did not store them. They come from whichever of `data` and its reference is the original."""
    if run.report.mean_counts is not None:
        return run.report.mean_counts
    from genepanel.exports.mean_counts import codebook_profiles, counts_of

    options, failures = replay_options(ExportOptions, run, given), []
    for source in [None] if data is None else [data, None]:
        try:
            sample = replay_sample(run, locate_data(run, source), options, Messages(), keep_copies=True)[1]
        except GenepanelError as error:
            failures.append(str(error))
            continue
        profiles = codebook_profiles(sample, options)
        counts, loads = counts_of(profiles, [gene.column for gene in run.report.genes]), run.report.loads
        # Its fingerprint leaves out labels and batches, but any edit of them that matters shows in the loads.
        if list(loads) == profiles.groups.names and np.allclose(counts.sum(1), list(loads.values()), 1e-6):
            return dict(zip(loads, counts.tolist(), strict=True))
        failures.append(f"the labels or batches of {sample.name} have changed since. Give the original with --data.")
    raise GenepanelError(f"the words of {run.name} rest on its reference, but {failures[0]}")


def _write(panel: _Panel, options: ExportOptions, messages: Messages) -> str:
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
        messages.note("Without counts, bright genes could not be spread out. For a bare list, --data gives them.")
    if options.format == "rounds":
        channels = options.channels or ROUND_CHANNELS
        rounds = assign_rounds(panel.expression, len(panel.genes), channels)
        _report_gain(panel.expression, np.eye(rounds.max() + 1)[rounds], "round", options.seed, messages)
        return layouts.rounds_table(panel.genes, ids, rounds, channels)
    words = code_for(len(panel.genes), options.bits)
    words = words[assign_words(np.ones((1, len(panel.genes))) if panel.expression is None else panel.expression, words)]
    messages.note(f"{words.shape[1]} bits: {len(panel.genes):,} genes and {len(words) - len(panel.genes):,} blanks.")
    _report_gain(panel.expression, words, "bit", options.seed, messages)
    if options.format == "merlin":
        return layouts.merlin_codebook(panel.genes, ids, words)
    return layouts.starfish_codebook(panel.genes, words, options.channels or STARFISH_CHANNELS)


def _report_gain(expression: np.ndarray | None, words: np.ndarray, image: str, seed: int, messages: Messages) -> None:
    if expression is not None and expression.any():
        ours, chance = peak(expression, words[: expression.shape[1]]), random_peak(expression, words, seed)
        messages.note(
            f"The brightest {image} of any cell type has {ours:.3g} counts a cell, against {chance:.3g} for a random "
            f"assignment ({ours / chance - 1:+.0%})."
        )
