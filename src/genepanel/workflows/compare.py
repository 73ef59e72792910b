"""Several methods at several sizes, on one split and one preprocessing."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from statistics import fmean

import numpy as np
import torch

from genepanel import __version__
from genepanel.compute import computing, derive_seed
from genepanel.errors import GenepanelError, UsageError
from genepanel.evaluation.stability import pairwise_agreement, selection_frequency
from genepanel.feedback import Messages, Progress, no_progress
from genepanel.io.load import Data, load_reference
from genepanel.io.work_folder import WorkFolder
from genepanel.options import CompareOptions, EvaluateOptions
from genepanel.preprocess.dataset import Dataset, prepare
from genepanel.report.results import Comparison
from genepanel.report.schema import CompareReport, MethodResult, PanelScores
from genepanel.selectors.problem import Problem
from genepanel.selectors.registry import METHODS
from genepanel.workflows.experiments import run_experiments
from genepanel.workflows.methods import Method, configure
from genepanel.workflows.provenance import provenance
from genepanel.workflows.scoring import Scorer, stacks_of_one_size
from genepanel.workflows.trials import Outcome, make_problem, search

CLASSIFIERS = 3


@dataclass(frozen=True)
class Fit:
    method: str
    k: int
    outcome: Outcome | None = None
    seconds: float | None = None
    candidates: int = 0
    error: str | None = None


def run_compare(
    data: Data, options: CompareOptions, work_path: Path | None = None, progress: Progress = no_progress
) -> Comparison:
    """Finished pieces are kept in `work_path`, and found there by a later call."""
    if not options.test_fraction:
        raise UsageError("compare scores methods on test cells, so --test-fraction must be above 0.")
    methods, messages = _methods(options), Messages()
    with computing(options) as device:
        progress("Reading", 0)
        dataset = prepare(load_reference(data, options, messages), options, messages)
        problems = {
            weight: make_problem(dataset, max(options.k), options.max_candidates, weight, options.seed, device)
            for weight in {0.0, *(method.label_weight for method in methods)}
        }
        if guided := [method.name for method in methods if method.label_weight]:
            messages.note(f"The labels guided {', '.join(guided)}, and no other method.")
        work = WorkFolder(work_path, _context(dataset, options, device))
        fits = list(_fit_all(methods, problems, dataset, options, work, progress))
        for fit in fits:
            if fit.error:
                messages.warn(f"{fit.method} failed at k = {fit.k}: {fit.error}")
        panels = {(fit.method, fit.k): fit.outcome.panel for fit in fits if fit.outcome}
        if not panels:
            raise GenepanelError(f"every method failed. {messages.warnings[-1]}")

        random = np.random.default_rng(derive_seed(options.seed, "random panels"))
        draws = [random.permutation(problems[0].candidates).tolist() for _ in range(options.random_panels)]
        random_panels = [draw[:k] for k in sorted(options.k) for draw in draws]
        trials = [
            trial for fit in fits if fit.outcome and "spread" in options.experiment for trial in fit.outcome.trials
        ]
        scores = _Scores(Scorer(dataset, options, device, messages, CLASSIFIERS), work)
        scores.compute([*panels.values(), *random_panels, *trials], progress)
        experiments = run_experiments(dataset, panels, options, device, work, progress)
        if work.resumed:
            messages.note(f"Resumed: {work.resumed} finished pieces were found in {work_path}.")
        return Comparison(
            CompareReport(
                **provenance(data, dataset, options, device, messages),
                results=[_result(fit, dataset, scores, "spread" in options.experiment) for fit in fits],
                random_panels=[scores.of("random", panel) for panel in random_panels],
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


def _context(dataset: Dataset, options: CompareOptions, device: torch.device) -> object:
    """All that a stored piece depends on. Files count by their content, so an edit is never missed."""
    shared = options.model_dump(mode="json", include=set(EvaluateOptions.model_fields) - {"metadata", "threads"})
    groups = [
        groups and [groups.names, groups.codes.tolist()]
        for cells in (dataset.known, dataset.test)
        for groups in (cells.labels, cells.batches)
    ]
    return [__version__, device.type, shared, dataset.fingerprint, dataset.parts.tolist(), groups]


def _fit_all(
    methods: Sequence[Method],
    problems: dict[float, Problem],
    dataset: Dataset,
    options: CompareOptions,
    work: WorkFolder,
    progress: Progress,
) -> Iterator[Fit]:
    sizes = sorted(options.k)
    for method in methods:
        runs = [sizes] if method.selector.nested else [[k] for k in sizes]
        for done, served in enumerate(runs):
            problem = problems[method.label_weight]
            settings = method.selector.model_dump(mode="json")
            key = [method.name, settings, method.label_weight, options.trials, options.max_candidates, served[-1]]
            progress(method.name, done / len(runs))
            if work.get(key) is None:
                start = time.perf_counter()
                try:
                    # A copy has no cached tensors, so every method pays for what it uses.
                    outcome = search(
                        method.selector, replace(problem), dataset, served[-1], options.trials, no_progress
                    )
                except Exception as error:  # one method's failure must not cost the others
                    yield from (Fit(method.name, k, error=f"{type(error).__name__}: {error}") for k in served)
                    continue
                work.put(key, {"outcome": asdict(outcome), "seconds": time.perf_counter() - start})
            whole, seconds = Outcome(**work.get(key)["outcome"]), work.get(key)["seconds"]
            for k in served:
                outcome = replace(whole, panel=whole.panel[:k], trials=[trial[:k] for trial in whole.trials])
                yield Fit(method.name, k, outcome, seconds, len(problem.candidates))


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
            for scored in self.scorer.score([("", missing[index]) for index in stack]):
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
