"""Reading a reference and its gene lists, and planning folds in which no list has seen the scored cells."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from genepanel.compute import resolve_device
from genepanel.data.folds import TEST, Folds
from genepanel.data.groups import MISSING_GROUP
from genepanel.data.reference import Reference
from genepanel.data.sample import Sample, read_sample
from genepanel.data.split import Split, preprocess
from genepanel.errors import GenepanelError, counted, listing
from genepanel.genes.lists import GeneList, join_lists
from genepanel.genes.matching import GeneIndex
from genepanel.genes.nomenclature import Nomenclature
from genepanel.limits import free_memory
from genepanel.messages import Messages
from genepanel.options import CHOOSING_LISTS, ReadOptions, SearchOptions, SiteOptions, validated
from genepanel.probes.chemistry import site_rules
from genepanel.probes.targets import count_sites, find_genes, open_finder
from genepanel.readers.cell_layout import is_in_situ
from genepanel.readers.gene_sources import GeneSources
from genepanel.readers.load import Data, Source, as_sources, load_reference
from genepanel.readers.table import STDIN
from genepanel.run.lists import RunList
from genepanel.run.replay import replay_sample
from genepanel.run.run import Run
from genepanel.run.schema import Input
from genepanel.run.seen_cells import FoldPlanner, without_run
from genepanel.runners import SERIAL
from genepanel.scoring.thinned import Thinned
from genepanel.selection.constraints import ADDED, KEPT, ProbeSites
from genepanel.selection.pilot import Pilot
from genepanel.selection.space import SearchSpace
from genepanel.study.study import Job, Study

Lists = Mapping[str, Sequence[GeneList]]
"""The gene lists of each option."""
SMALL_FOLD = 40_000_000  # values held
BYTES_A_VALUE = 32  # what a fold takes, with room to spare
LONG_LIST = 1000  # genes. No one expects a reference to hold all of so many.
FEWEST_IN_A_CATALOGUE = 10_000  # so long a list of candidates was not chosen from these cells


def open_study(
    data: Data,
    options: SearchOptions,
    lists: Lists,
    job: Job,
    earlier: Run | None = None,
    panels: Sequence[GeneList] = (),
    measured: "Sequence[Source]" = (),
    naming: GeneSources | None = None,
) -> Study:
    """With `panels`, the folds suit those, and no constraint can refuse anything.

    `measured` are the samples of a pilot. `naming` saves reading the files of --annotation again.
    """
    messages, choosing = job.messages, not panels
    job.progress("Reading", 0)
    naming = naming or GeneSources.read(options.annotation, lists.get("candidates", ()))
    if earlier:
        reference, sample = replay_sample(earlier, data, options, messages)
    else:
        reference = load_reference(data, options, messages)
        sample = read_sample(reference, options, messages, None, job.runner, job.progress)
    options = _with_platform(options, reference, messages)
    stored = earlier.read_nomenclature() if earlier else None
    sample = _with_annotation(sample, naming, lists, panels, stored, messages)
    planner = FoldPlanner(sample, options)
    may_have_seen_cells = any(map(planner.may_have_seen, _choosing_lists(lists)))
    if "candidates" in lists:
        annotated = bool(naming.files or stored)
        lists = {**lists, "candidates": [_offered(sample, one, annotated, messages) for one in lists["candidates"]]}
    joined = {option: join_lists([without_run(listed) for listed in own]) for option, own in lists.items()}

    split = preprocess(sample, sample.parts == TEST, options, messages)
    fold_threads = _fold_threads(sample, options, job)
    pilot = None
    if measured:
        pilot = Pilot.of(
            [load_reference(one, ReadOptions(), messages, sample.genes.names) for one in measured], split, messages
        )
        pilot = pilot.holding_out(0, 1) if options.withheld else pilot
    sites = _probe_sites(split, options, joined, earlier, job)
    heard = choosing and getattr(options, "k", None) != "auto"  # the rules are applied again once k is known
    whole = SearchSpace.of(split, options, joined, messages if heard else Messages(), choosing, pilot, sites)

    every_list = [listed for own in lists.values() for listed in own]
    folds = planner.folds((panels[:1] if earlier else panels) or every_list)
    fold_lists, unscored_because = _lists_by_fold(planner, lists, folds)
    if not folds.count and options.withheld is None:
        unscored_because = unscored_because or "no fold leaves enough cells for training"
    _note_donors(planner, folds, [*panels, *every_list], messages)
    return Study(
        source=_describe_input(data, reference, sample, split.cells.single_cell),
        planner=planner,
        whole=whole,
        lists=joined,
        folds=folds,
        fold_lists=fold_lists,
        unscored_because=unscored_because,
        may_have_seen_cells=may_have_seen_cells,
        saw_other_cells=any(map(planner.saw_other_cells, panels[:1] or every_list)),
        pilot=pilot,
        thinned=Thinned(sample.raw, options.detection, options.seed),
        fold_threads=fold_threads,
    )


def _probe_sites(
    split: Split, options: SearchOptions, lists: Mapping[str, GeneList], earlier: Run | None, job: Job
) -> ProbeSites | None:
    """A run stores its counts, so that later commands need no FASTA file."""
    if earlier and earlier.report.probe_sites:
        stored = validated(SiteOptions, {name: earlier.report.options[name] for name in SiteOptions.model_fields})
        assert stored.chemistry is not None
        return ProbeSites(
            site_rules(stored.chemistry, stored.site_rule, stored.min_probes).fewest, earlier.report.probe_sites
        )
    if not isinstance(options, SiteOptions) or not options.transcripts:
        return None
    genes, plain = split.sample.genes, SearchSpace.of(split, options, lists, Messages(), False)
    levels = plain.profiles.by_state.levels
    finder = open_finder(
        options, options.annotation, genes, None if levels is None else levels.max(0), job.messages, job.progress
    )
    found = find_genes(finder.index.transcriptome, genes, split.sample.name)
    known = replace(plain, constraints=replace(plain.constraints, allowed=plain.constraints.allowed & (found >= 0)))
    likely = np.union1d(known.likely_genes(), np.flatnonzero(found < 0))
    counts = count_sites(finder, found[likely][found[likely] >= 0], job.progress) | {
        -1: (0, "it is not in --transcripts")
    }
    return ProbeSites(finder.rules.fewest, {genes.names[gene]: counts[found[gene]] for gene in likely})


def _with_platform(options: SearchOptions, reference: Reference, messages: Messages) -> SearchOptions:
    """With `in_situ` decided, and the detection that follows from it."""
    if (in_situ := options.in_situ) is None and (in_situ := is_in_situ(reference)):
        messages.note(
            f"{reference.name} looks like in situ data, so the panel is designed and scored for the same platform. "
            "For another platform, give --no-in-situ."
        )
    detection = 1.0 if in_situ and "detection" not in options.model_fields_set else options.detection
    return options.model_copy(update={"in_situ": in_situ, "detection": detection})


def _fold_threads(sample: Sample, options: SearchOptions, job: Job) -> int | None:
    """Small samples gain little from threads within a fold. Large ones lack the memory for parallel folds."""
    batches = len(sample.batches.names) if sample.batches else 0
    size = len(sample) * options.max_candidates + 4 * (sample.raw.nnz + batches * len(sample.genes))
    if job.runner is not SERIAL or resolve_device(options.device).type != "cpu" or size > SMALL_FOLD:
        return None
    return max(1, min(torch.get_num_threads(), free_memory() // (BYTES_A_VALUE * size)))


def _choosing_lists(lists: Lists) -> list[GeneList]:
    return [
        listed
        for option in (*CHOOSING_LISTS, KEPT, ADDED)
        for listed in lists.get(option, ())
        if option != "candidates" or len(listed.genes) < FEWEST_IN_A_CATALOGUE
    ]


def _lists_by_fold(planner: FoldPlanner, lists: Lists, folds: Folds) -> tuple[list[dict[str, GeneList]], str | None]:
    """For each fold, the lists in a form that never saw it. Also gives the reason if a list has no such form."""
    by_fold: list[dict[str, GeneList]] = [{} for _ in range(folds.count)]
    reason = None
    for option, own in lists.items():
        forms = []
        for listed in own:
            if (stand_ins := planner.stand_ins(listed, folds)) is None:
                reason = reason or planner.why_unscored(listed)
            forms.append(stand_ins or [without_run(listed)] * folds.count)
        for fold, parts in enumerate(zip(*forms, strict=True)):
            by_fold[fold][option] = join_lists(parts)
    return by_fold, reason


def _with_annotation(
    sample: Sample,
    naming: GeneSources,
    lists: Lists,
    panels: Sequence[GeneList],
    stored: Nomenclature | None,
    messages: Messages,
) -> Sample:
    """Keeps only the annotation that the reference, the lists and the panels need."""
    genes = sample.genes
    if (nomenclature := naming.nomenclature_for(genes, sample.name, messages, stored)) is None:
        return sample
    others = [one for option, own in lists.items() for one in own if not (option == "candidates" and one.pairs)]
    names = [name for listed in (*panels, *others) for name in (*listed.genes, *listed.ids.values())]
    genes = genes.described_by(nomenclature.needed_for([*genes.names, *genes.ids, *names]))
    naming.check_coverage(genes, sample.name, messages)
    return replace(sample, genes=genes)


def _offered(sample: Sample, candidates: GeneList, annotated: bool, messages: Messages) -> GeneList:
    """A vendor's list, or any long one, as the sample's own names for the genes that it has. Others stay as given."""
    genes = sample.genes
    if candidates.pairs:
        names = [name for name, record in zip(genes.names, genes.records, strict=True) if record.vendor_id]
    elif len(candidates.genes) >= LONG_LIST and not isinstance(candidates, RunList):
        index, names = GeneIndex(genes, sample.name), []
        for name in candidates.genes:
            with suppress(GenepanelError):  # an ambiguous name adds neither gene
                column = index.find(name, candidates.ids.get(name, ""))
                names += [] if column is None else [genes.names[column]]
    else:
        return candidates
    if not (names := list(dict.fromkeys(names))):
        raise GenepanelError(
            f"none of the genes in {candidates.name} ({listing(candidates.genes[:3])}) is in {sample.name} "
            f"({listing(list(genes.names[:3]))}). Check the species, or give --annotation."
        )
    messages.note(
        f"{candidates.name} lists {len(names):,} of the {counted(len(genes), 'gene')} of {sample.name}."
        + " To match old symbols too, give --annotation." * (not annotated)
    )
    renamed = genes[genes.symbols != genes.names]  # whose names may now be those of others
    return GeneList(candidates.name, names, dict(zip(renamed.names, renamed.ids, strict=True)))


def _note_donors(planner: FoldPlanner, folds: Folds, lists: Sequence[GeneList], messages: Messages) -> None:
    donors, column = planner.sample.donors, planner.sample.donor_column
    if donors is None:
        return
    if not planner.options.split_by:
        messages.note(
            f"Cells are split by {column}, so the scores apply to new ones. To turn this off, give --split-by none."
        )
    if MISSING_GROUP in donors.names and folds.count and not donors[folds.codes >= 0].sizes()[-1]:
        messages.warn(
            f"{donors.sizes()[-1]:,} cells have no {column}, and are used only for training. If they come from the "
            "test donors, the scores are too high."
        )
    for listed in lists:
        if shared := planner.shared_donors(listed):
            messages.warn(
                f"{listed.name} was selected from other cells of donors with the same names ({listing(shared, 3)}). "
                "If these are the same donors, its scores may not apply to new donors."
            )


def _describe_input(data: Data, reference: Reference, sample: Sample, single_cell: bool) -> Input:
    files = [str(path.absolute()) for path in as_sources(data) if isinstance(path, Path) and path != STDIN]
    return Input(
        name=reference.name,
        paths=files if len(files) == len(as_sources(data)) else [],
        format=reference.format,
        samples=reference.matrix.shape[0],
        single_cell=single_cell,
        genes=len(reference.genes),
        matrix=reference.layer,
        why=reference.reason,
        values=sample.values,
        dropped=reference.dropped,
        fingerprint=hashlib.sha256(repr(sorted(sample.fingerprints.items())).encode()).hexdigest(),
        fingerprints=sample.fingerprints,
    )
