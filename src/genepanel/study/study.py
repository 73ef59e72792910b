"""What select, replace, evaluate and compare all start from: the cells, their folds, and each fold's gene lists."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from genepanel.assay.platform import Assay
from genepanel.compute import computing, limited_to, resolve_device
from genepanel.data.folds import DEFAULT_FOLDS, PARTS, TEST, Folds
from genepanel.data.groups import MISSING_GROUP
from genepanel.data.reference import Reference
from genepanel.data.sample import Sample, read_sample
from genepanel.data.split import preprocess
from genepanel.errors import counted, listing
from genepanel.forks import on_cores
from genepanel.genes.lists import GeneList
from genepanel.limits import MOST_GROUPS, free_memory
from genepanel.messages import Messages, Progress
from genepanel.options import CHOOSING_LISTS, DataOptions, ReadOptions, SearchOptions
from genepanel.readers.gene_sources import GeneSources
from genepanel.readers.load import Data, Source, as_sources, load_reference
from genepanel.readers.table import STDIN
from genepanel.run.replay import replay_sample
from genepanel.run.run import Run
from genepanel.run.schema import FoldSummary, Input
from genepanel.run.seen_cells import FoldPlanner, without_run
from genepanel.runners import SERIAL, Runner, Tick, connect
from genepanel.scoring.scorer import Outcome, PanelKey, Scorer
from genepanel.scoring.table import ScoreTable
from genepanel.scoring.thinned import Thinned
from genepanel.seeds import derive_seed
from genepanel.selection.backups import with_substitutes
from genepanel.selection.constraints import LOST
from genepanel.selection.genes_to_add import extend
from genepanel.selection.pilot import Pilot
from genepanel.selection.registry import Method
from genepanel.selection.size import recommend_k
from genepanel.selection.space import SearchSpace
from genepanel.selection.top_markers import top_markers
from genepanel.selection.trials import Choice, choose, choose_with_trials, pose
from genepanel.study.gene_names import offered, with_annotation

CEILING_MARKERS, FEWEST_FURTHER, MOST_FURTHER = 200, 4, 200
FEWEST_IN_A_CATALOGUE = 10_000  # so long a list of candidates was not chosen from these cells
SMALL_FOLD = 40_000_000  # values held
WORKER_BYTES, BYTES_A_VALUE = 200 << 20, 32  # what a fold in a process of its own takes, with room to spare
MOST_CURVES = 5  # more would not be legible
FOLD_SHARE = 1 - 1 / DEFAULT_FOLDS  # of the cells, which a fold trains on


@dataclass(frozen=True)
class Job:
    """Where a command computes, and where it reports."""

    runner: Runner
    progress: Progress
    messages: Messages = field(default_factory=Messages)


@contextmanager
def start_job(options: SearchOptions, progress: Progress) -> Iterator[Job]:
    with computing(options), connect(options.scheduler, options.threads) as runner:
        yield Job(runner, progress)


@dataclass(frozen=True)
class Study:
    source: Input
    planner: FoldPlanner
    whole: SearchSpace
    """On every cell that the delivered panel may see."""
    lists: Mapping[str, GeneList]
    folds: Folds
    fold_lists: Sequence[Mapping[str, GeneList]]
    unscored_because: str | None
    may_have_seen_cells: bool
    saw_other_cells: bool
    pilot: Pilot | None
    recommended_k: int | None
    thinned: Thinned
    cores: int
    """How many folds may run side by side."""
    _latest: dict[int, SearchSpace] = field(default_factory=dict, init=False)

    @classmethod
    def open(
        cls,
        data: Data,
        options: SearchOptions,
        lists: Mapping[str, GeneList],
        job: Job,
        earlier: Run | None = None,
        panels: Sequence[GeneList] = (),
        measured: "Source | None" = None,
        sized: bool = False,
        naming: GeneSources | None = None,
    ) -> "Study":
        """`lists` are by option. With `panels`, the folds suit those, and no constraint can refuse anything.

        `measured` is a pilot. `sized` asks for a recommended k, which then stands in for auto. `naming` saves
        reading the files of --annotation again.
        """
        messages, choosing = job.messages, not panels
        job.progress("Reading", 0)
        naming = naming or GeneSources.read(options.annotation, lists.get("candidates"))
        if earlier:
            reference, sample = replay_sample(earlier, data, options, messages)
        else:
            reference = load_reference(data, options, messages)
            sample = read_sample(reference, options, messages, None, job.runner, job.progress)
        stored = earlier.read_nomenclature() if earlier else None
        sample = with_annotation(sample, naming, lists, panels, stored, messages)
        catalogue = "candidates" in lists and len(lists["candidates"].genes) >= FEWEST_IN_A_CATALOGUE
        if "candidates" in lists:
            lists = {
                **lists,
                "candidates": offered(sample, lists["candidates"], bool(naming.files or stored), messages),
            }
        planner = FoldPlanner(sample, options)
        plain = {option: without_run(listed) for option, listed in lists.items()}
        split = preprocess(sample, sample.parts == TEST, options, messages)
        pilot = None
        if measured is not None:
            pilot = Pilot.of(load_reference(measured, ReadOptions(), messages, sample.genes.names), split)
        recommended, cores = None, _cores_for_folds(sample, options, job)
        if sized:  # as if --k were auto, since the default rules yield to a large one
            auto = options.model_copy(update={"k": "auto"})
            with limited_to(1 if cores > 1 else None):  # as in the search, which shares what this computes
                recommended = recommend_k(SearchSpace.of(split, auto, plain, Messages(), True, pilot))
        if getattr(options, "k", None) == "auto":
            options = options.model_copy(update={"k": recommended})
            messages.note(
                f"--k auto took {counted(recommended or 0, 'gene')}: more would add little in reference cells."
            )
        whole = SearchSpace.of(split, options, plain, messages if choosing else Messages(), choosing, pilot)
        folds = planner.folds((panels[:1] if earlier else panels) or lists.values())
        stand_ins = {option: planner.stand_ins(listed, folds) for option, listed in lists.items()}
        by_fold = [
            {option: forms[fold] if forms else plain[option] for option, forms in stand_ins.items()}
            for fold in range(folds.count)
        ]
        reasons = [planner.why_unscored(lists[option]) for option, forms in stand_ins.items() if forms is None]
        choosers = [name for name in CHOOSING_LISTS if name in lists and not (name == "candidates" and catalogue)]
        doubtful = [lists[name] for name in choosers if planner.may_have_seen(lists[name])]
        _note_donors(planner, [*panels, *lists.values()], messages)
        if not folds.count and not sample.one_split:
            reasons.append("no fold leaves enough samples to train on")
        return cls(
            source=_describe_input(data, reference, sample),
            planner=planner,
            whole=whole,
            lists=plain,
            folds=folds,
            fold_lists=by_fold,
            unscored_because=next(iter(reasons), None),
            may_have_seen_cells=bool(doubtful),
            saw_other_cells=any(map(planner.saw_other_cells, panels[:1] or lists.values())),
            pilot=pilot,
            recommended_k=recommended,
            thinned=Thinned(sample.raw, Assay(options.detection), options.seed),
            cores=cores,
        )

    @property
    def sample(self) -> Sample:
        return self.whole.split.sample

    @cached_property
    def one_split(self) -> bool:
        return self.sample.one_split

    def space(self, fold: int) -> SearchSpace:
        """With everything fitted without this fold. The latest is kept, as work goes fold by fold."""
        if self.one_split:
            return self.whole
        if (space := self._latest.get(fold)) is None:
            self._latest.clear()
            options, unheard = self.whole.options, Messages()
            split = preprocess(self.sample, self.folds.cells(fold), options, unheard)
            space = SearchSpace.of(split, options, self.fold_lists[fold], unheard, False, self.pilot)
            self._latest[fold] = space
        return space

    def choose(
        self, method: Method, k: int, fold: int | None, trials: int, tick: Tick, runner: Runner = SERIAL
    ) -> Choice:
        """Without this fold, or with None the delivered panel. `trials` and `runner` serve only one split."""
        seed, space = self.whole.options.seed, with_substitutes(self.whole if fold is None else self.space(fold), k)
        if self.one_split:
            return choose_with_trials(method, space, k, trials, tick, runner)
        if fold is None:
            return choose(method.selector, pose(method, space, k, FOLD_SHARE), derive_seed(seed, "panel"), tick)
        return choose(method.selector, pose(method, space, k), derive_seed(seed, "trial", fold), tick)

    def only(self, folds: list[int]) -> "Study":
        return replace(self, folds=self.folds.only(folds), fold_lists=[self.fold_lists[fold] for fold in folds])

    def scorer(self, fold: int) -> Scorer:
        space = self.space(fold)
        return Scorer(space.split, fold, self.thinned, space.options.recipe, space.device)

    def score(self, fold: int, panels: Mapping[PanelKey, list[int]], baselines: Sequence[int]) -> list[Outcome]:
        """These panels, and the baselines of these sizes, in full. The curve of the first panel goes on past it."""
        space = self.space(fold)
        scorer, others = self.scorer(fold), baselines_of(space, baselines)
        outcomes = []
        for place, (key, genes) in enumerate([*panels.items(), *others.items()]):
            further: list[int] | None = None
            if place < MOST_CURVES if key in panels else key.k == max(baselines):
                further = [] if place else extend(space, genes, self._further(key))
            outcomes += scorer.score(key, genes, further, by_gene=not place)
            if key in panels and place < MOST_CURVES:
                outcomes += scorer.forecast(key, genes)
        if baselines and (train := space.split.train).labels:
            varying = np.flatnonzero(space.split.variances > 0)
            outcomes.append(scorer.ceiling(varying[top_markers(train, varying, CEILING_MARKERS)].tolist()))
        return outcomes

    def _further(self, key: PanelKey) -> int:
        """How many genes the curve goes past a panel: as many again, and at least to the recommended size."""
        wanted = max(min(key.k, MOST_FURTHER), FEWEST_FURTHER, (self.recommended_k or 0) - key.k)
        return min(wanted, len(self.sample) // 2)

    def tabulate(self, outcomes: Sequence[Outcome]) -> ScoreTable | None:
        options = self.whole.options
        return ScoreTable(outcomes, self.sample, options.seed) if outcomes else None

    def ids_of(self, panels: Iterable[Iterable[str]], *more: GeneList) -> dict[str, str]:
        """Of the genes of these panels and of the lists. The data's own ID holds over that in a list."""
        lists = [*more, *(listed for own in (self.lists, *self.fold_lists) for listed in own.values())]
        ids = {gene: listed.ids[gene] for listed in lists for gene in listed.genes if listed.ids.get(gene)}
        names, genes = pd.Index(self.sample.genes.names), self.sample.genes
        # Features that share a symbol are told apart by the ID that a list or the panel's table gives.
        chosen = names.isin({gene for panel in panels for gene in panel}) & ~names.duplicated(False) & (genes.ids != "")
        return ids | dict(zip(names[chosen], genes.ids[chosen], strict=True))

    def provenance(
        self, options: DataOptions, table: ScoreTable | None, panels: Sequence[list[str]], messages: Messages
    ) -> dict[str, Any]:
        """The part of every report that says what was read and what was done to it. `panels` are the folds'."""
        sample = self.sample
        # Absolute, so that the run can be evaluated from any folder.
        paths = {name: str(value.absolute()) for name, value in options if isinstance(value, Path) and value != STDIN}
        annotation = [str(path.absolute()) for path in options.annotation]
        parts = np.bincount(sample.parts, minlength=len(PARTS))
        parts[-1] = len(sample.reference_names) - len(sample)
        folds = FoldSummary(one_split=self.one_split, split_by=sample.donor_column, panels=list(panels))
        folds.saw_other_cells = self.saw_other_cells
        folds.donor_names = sample.donors.names[:MOST_GROUPS] if sample.donors else []
        if table:
            folds.cells = [int(self.folds.cells(fold).sum()) for fold in range(self.folds.count)]
            folds.donors, folds.intervals_from = table.donors, "donors" if table.resamples_donors else "cells"
            folds.lists = [
                {
                    option: list(own.genes)
                    for option, own in lists.items()
                    if option != LOST and own != self.lists[option]
                }
                for lists in self.fold_lists
            ]
        return {
            "options": options.model_dump(mode="json")
            | paths
            | {"annotation": annotation}
            | ({"split_by": folds.split_by} if folds.split_by else {}),
            "device": self.whole.device.type,
            "input": self.source,
            "split": dict(zip(PARTS, parts.tolist(), strict=True)),
            "folds": folds,
            "preprocessing": self.whole.split.steps,
            "notes": messages.notes,
            "warnings": messages.warnings,
        }


def _cores_for_folds(sample: Sample, options: SearchOptions, job: Job) -> int:
    """Folds of a large sample go in turn, for memory's sake, and their products use all threads anyway."""
    batches = len(sample.batches.names) if sample.batches else 0
    size = len(sample) * options.max_candidates + 4 * (sample.raw.nnz + batches * len(sample.genes))
    here, threads = job.runner is SERIAL and resolve_device(options.device).type == "cpu", torch.get_num_threads()
    if not here or size > SMALL_FOLD or sample.one_split or on_cores(threads) is SERIAL:
        return 1
    return min(threads, max(2, free_memory() // (WORKER_BYTES + BYTES_A_VALUE * size)))


def _note_donors(planner: FoldPlanner, lists: Sequence[GeneList], messages: Messages) -> None:
    donors, column = planner.sample.donors, planner.sample.donor_column
    if donors is None:
        return
    if not planner.options.split_by:
        messages.note(
            f"Each {column} is kept whole, so that scores speak for new ones. --split-by none turns that off."
        )
    if MISSING_GROUP in donors.names and not planner.sample.one_split:
        messages.warn(
            f"{donors.sizes()[-1]:,} samples have no {column}, and are never scored. If they are of the scored "
            "donors, they flatter the scores."
        )
    for listed in lists:
        if shared := planner.shared_donors(listed):
            messages.warn(
                f"{listed.name} was chosen from other cells of donors with these names ({listing(shared, 3)}). "
                "If they are the same, its scores do not speak for new donors."
            )


def baselines_of(space: SearchSpace, sizes: Sequence[int]) -> dict[PanelKey, list[int]]:
    return {PanelKey(name, "baseline", k): genes for k in sizes for name, genes in space.baselines(k).items()}


def _describe_input(data: Data, reference: Reference, sample: Sample) -> Input:
    files = [str(path.absolute()) for path in as_sources(data) if isinstance(path, Path) and path != STDIN]
    return Input(
        name=reference.name,
        paths=files if len(files) == len(as_sources(data)) else [],
        format=reference.format,
        samples=reference.matrix.shape[0],
        genes=len(reference.genes),
        matrix=reference.layer,
        why=reference.reason,
        values=sample.values,
        dropped=reference.dropped,
        fingerprint=hashlib.sha256(repr(sorted(sample.fingerprints.items())).encode()).hexdigest(),
        fingerprints=sample.fingerprints,
    )
