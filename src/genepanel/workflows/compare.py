"""Several methods at several sizes, on one split and one preprocessing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np

from genepanel import __version__
from genepanel.compute import computing, derive_seed
from genepanel.data.dataset import Dataset
from genepanel.errors import GenepanelError, UsageError
from genepanel.feedback import Messages, Progress, no_progress
from genepanel.options import LIST_OPTIONS, CompareOptions, ConstraintOptions, EvaluateOptions
from genepanel.output.work_folder import WorkFolder
from genepanel.readers.gene_list import GeneList
from genepanel.readers.load import Data
from genepanel.report.results import Comparison
from genepanel.run.schema import CompareReport, MethodResult, PanelScores
from genepanel.runners import connect
from genepanel.selection.registry import METHODS
from genepanel.selection.stability import pairwise_agreement, selection_frequency
from genepanel.workflows.brief import Brief
from genepanel.workflows.experiments import run_experiments
from genepanel.workflows.grid import Fit, fit_grid
from genepanel.workflows.methods import Method, configure
from genepanel.workflows.provenance import provenance
from genepanel.workflows.scoring import Scorer, stacks_of_one_size


def run_compare(
    data: Data,
    options: CompareOptions,
    work_path: Path | None = None,
    progress: Progress = no_progress,
    lists: Mapping[str, GeneList] | None = None,
) -> Comparison:
    """Finished pieces are kept in `work_path`, and found there by a later call."""
    if not options.test_fraction:
        raise UsageError("compare scores methods on test cells, so --test-fraction must be above 0.")
    methods, messages = _methods(options), Messages()
    with computing(options) as device, connect(options.scheduler, options.threads) as runner:
        progress("Reading", 0)
        brief = Brief.load(data, options, lists or {}, device, messages, runner, progress)
        dataset, weights = brief.dataset, {0.0, *(method.label_weight for method in methods)}
        if min(options.k) <= len(brief.constraints.included) + len(brief.constraints.unscored):
            raise GenepanelError(
                f"--k {min(options.k)} leaves the methods nothing to choose beside --include. Raise it."
            )
        problems = {
            (k, weight): brief.problems(k, weight) for k in sorted(options.k, reverse=True) for weight in weights
        }
        if guided := [method.name for method in methods if method.label_weight]:
            messages.note(f"The labels guided {', '.join(guided)}, and no other method.")
        work = WorkFolder(work_path, _context(brief))
        fits = fit_grid(methods, problems, options, work, runner, partial(progress, "Running methods"))
        for fit in fits:
            if fit.error:
                messages.warn(f"{fit.method} failed at k = {fit.k}: {fit.error}")
        panels = {(fit.method, fit.k): fit.outcome.panel for fit in fits if fit.outcome}
        if not panels:
            raise GenepanelError(f"every method failed. {messages.warnings[-1]}")

        random = np.random.default_rng(derive_seed(options.seed, "random panels"))
        pool = problems[max(options.k), 0][0].candidates
        draws = [random.permutation(pool).tolist() for _ in range(options.random_panels)]
        included, free = brief.constraints.included, brief.constraints.free_slots
        random_panels = [(k, included + draw[: free(k)]) for k in sorted(options.k) for draw in draws]
        trials = [
            trial for fit in fits if fit.outcome and "spread" in options.experiment for trial in fit.outcome.trials
        ]
        scores = _Scores(Scorer(dataset, options, device, messages), work)
        scores.compute([*panels.values(), *(panel for _, panel in random_panels), *trials], progress)
        experiments = run_experiments(dataset, panels, options, device, work, progress)
        if work.resumed:
            messages.note(f"Resumed: {work.resumed} finished pieces were found in {work_path}.")
        return Comparison(
            CompareReport(
                **provenance(data, dataset, options, device, messages),
                results=[_result(fit, dataset, scores, "spread" in options.experiment) for fit in fits],
                random_panels=[MethodResult(**dict(scores.of("random", panel)), k=k) for k, panel in random_panels],
                experiments=experiments,
            )
        )


def _methods(options: CompareOptions) -> list[Method]:
    methods = configure(list(METHODS) if "all" in options.method else options.method, options)
    if "elimination" in options.experiment:
        eliminating = [method for method in methods if hasattr(method.selector, "eliminate")]
        if not eliminating:
            raise UsageError("--experiment elimination needs bernoulli-rae or gaussian-rae in --method.")
        methods += [
            replace(m, name=f"{m.name} (one ranking)", selector=m.selector.model_copy(update={"eliminate": False}))
            for m in eliminating
        ]
    return methods


def _context(brief: Brief) -> object:
    """All that a stored piece depends on. Files count by their content, so an edit is never missed."""
    dataset, constraints = brief.dataset, brief.constraints
    names = {*EvaluateOptions.model_fields, *ConstraintOptions.model_fields} - {"metadata", "threads", *LIST_OPTIONS}
    shared = brief.options.model_dump(mode="json", include=names)
    wishes = constraints.wishes
    genes = [constraints.allowed.tolist(), constraints.included, constraints.unscored, wishes.preferred, wishes.focus]
    groups = [
        groups and [groups.names, groups.codes.tolist()]
        for cells in (dataset.known, dataset.test)
        for groups in (cells.labels, cells.batches)
    ]
    return [__version__, brief.device.type, shared, genes, dataset.fingerprint, dataset.parts.tolist(), groups]


@dataclass(frozen=True)
class _Scores:
    """Each set of genes is scored once, whichever methods chose it."""

    scorer: Scorer
    work: WorkFolder

    def compute(self, panels: Sequence[list[int]], progress: Progress) -> None:
        wanted = dict.fromkeys(tuple(sorted(panel)) for panel in panels)
        missing = [list(genes) for genes in wanted if self.work.get(["scores", genes]) is None]
        done = 0
        for stack in stacks_of_one_size([len(genes) for genes in missing]):
            progress("Scoring", done / len(missing))
            for scored in self.scorer.score([("", missing[index]) for index in stack], brief=True):
                self.work.put(["scores", scored.columns], scored.scores.model_dump())
            done += len(stack)

    def of(self, name: str, panel: list[int]) -> PanelScores:
        genes = list(self.scorer.dataset.genes.names[panel])
        return PanelScores(**self.work.get(["scores", sorted(panel)]) | {"name": name, "panel": genes})


def _result(fit: Fit, dataset: Dataset, scores: _Scores, with_trials: bool) -> MethodResult:
    if fit.outcome is None:
        return MethodResult(name=fit.method, k=fit.k, panel=[], error=fit.error)
    trials = fit.outcome.trials
    pairs = pairwise_agreement(trials, fit.candidates)
    return MethodResult(
        **dict(scores.of(fit.method, fit.outcome.panel)),
        k=fit.k,
        seconds=fit.seconds,
        jaccard=fmean(pair.jaccard for pair in pairs) if pairs else None,
        adjusted_rand=fmean(pair.adjusted_rand for pair in pairs) if pairs else None,
        frequency={dataset.genes.names[gene]: share for gene, share in selection_frequency(trials).items()},
        trial_losses=[scores.of("", trial).figure("imputation.loss") for trial in trials if with_trials],
        notes=fit.outcome.notes,
    )
