"""Score any panels, side by side."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

from genepanel.api.arguments import Genes, Input, PathLike, as_data, as_gene_list, check_one_stdin, warn
from genepanel.api.describe import complete, describe_limits
from genepanel.api.order import mean_counts_of
from genepanel.api.study import Study, baselines_of, start_job
from genepanel.data.folds import Folds
from genepanel.errors import GenepanelError, UsageError
from genepanel.feedback import Messages, Progress, no_progress
from genepanel.options import EvaluateOptions, SearchOptions, validated
from genepanel.readers.gene_list import GeneList
from genepanel.readers.gene_match import GeneIndex
from genepanel.readers.load import Data
from genepanel.readers.table import STDIN
from genepanel.report.cautions import score_warnings
from genepanel.report.folders import check_run_folder, write_run
from genepanel.run.lists import RunList, panel_list, stored_lists
from genepanel.run.plot_data import plot_data
from genepanel.run.replay import locate_data, replay_options
from genepanel.run.reuse import split_table
from genepanel.run.run import Run, is_run_folder, read_run
from genepanel.run.schema import EvaluateReport, PanelScores
from genepanel.run.scores import differences, panel_scores
from genepanel.scoring.scorer import Outcome, PanelKey


def evaluate(
    data: "Input | Run",
    panels: "Genes | Mapping[str, Genes]" = (),
    *,
    ignore_missing: bool = False,
    reference: "Input | None" = None,
    out: PathLike | None = None,
    force: bool = False,
    progress: Progress = no_progress,
    command_line: str | None = None,
    **options: Any,
) -> Run:
    """Score one panel, or several by name, on held-out cells. `out` writes a run folder for the first.

    `data` may be a run, whose own panel then comes first. `reference` says where its data is, if it has moved.
    """
    named = panels if isinstance(panels, Mapping) else {"panel": panels}
    given, moved = [] if isinstance(data, Run) else as_data(data), None if reference is None else as_data(reference)
    check_one_stdin(*given, *(moved or []), options.get("metadata"), *named.values())
    lists = [listed for name, genes in named.items() if (listed := as_gene_list(name, genes)).genes]
    run = data if isinstance(data, Run) else _run_among(given)
    if run is None and not lists:
        raise UsageError("evaluate needs --panel, or a run folder in place of the data.")
    if run is None and moved is not None:
        raise UsageError("--data says where the data of a run folder is now, but no run folder was given.")
    settings = validated(EvaluateOptions, options, str)
    settings = replay_options(EvaluateOptions, run, options) if run else settings
    if settings.withheld == 0:
        raise GenepanelError(
            "with --test-fraction 0 there are no test cells to score. "
            + (f"Evaluate other data with --panel {run.name}." if run else "Raise it.")
        )
    check_run_folder(out, force)
    sources = locate_data(run, moved) if run else given
    # A run's constraints stay with its panel, so that it meets the same baselines, and its backups still obey them.
    stored = {name: value for name, value in (run.report.options if run else {}).items() if name in _CONSTRAINTS}
    searched = validated(SearchOptions, stored | dict(settings))
    with start_job(searched, progress) as job:
        lists = [panel_list(run), *lists] if run else lists
        study = Study.open(sources, searched, stored_lists(run) if run else {}, job, run, lists)
        result = _Evaluation(study, lists, ignore_missing, run, job.messages).run(settings, out is not None, progress)
        if out is not None and isinstance(lists[0], RunList):
            _keep_codebook(result, lists[0].run, sources)
    result.report.command_line = command_line
    if out is not None:
        write_run(result, Path(out), force)
    warn(result.report.warnings)
    return result


_CONSTRAINTS = set(SearchOptions.model_fields) - set(EvaluateOptions.model_fields) - {"type_weight", "scheduler"}


def _run_among(sources: Sequence[Any]) -> Run | None:
    first, *rest = sources
    if isinstance(first, Path) and first != STDIN and not first.exists():
        raise GenepanelError(f"{first} does not exist. Check the path.")
    return read_run(first) if isinstance(first, Path) and not rest and is_run_folder(first) else None


def _comparable(first: Folds, second: Folds) -> bool:
    """Models that train on more cells, or meet other ones, would win for that alone."""
    return first.count == second.count and bool(((first.codes >= 0) == (second.codes >= 0)).all())


def _keep_codebook(result: Run, earlier: Run, data: Data) -> None:
    """A panel may have been ordered already, so scoring it again must not give it other words."""
    with suppress(GenepanelError):
        counts = mean_counts_of(earlier, data, {})
        places = {gene: place for place, gene in enumerate(earlier.panel)}
        # An annotation may have given a bare ID its symbol since.
        names = [gene.gene if gene.gene in places else gene.gene_id for gene in result.report.genes]
        if earlier.report.genes and set(names) == set(places):
            result.report.mean_counts = {name: [row[places[gene]] for gene in names] for name, row in counts.items()}


class _Evaluation:
    def __init__(
        self, study: Study, lists: Sequence[GeneList], ignore_missing: bool, earlier: Run | None, messages: Messages
    ) -> None:
        self.study, self.planner, self.earlier, self.messages = study, study.planner, earlier, messages
        self.index = GeneIndex(study.sample.genes, study.sample.name, study.whole.split.variances)
        self.lists: dict[PanelKey, GeneList] = {}
        self.columns: dict[PanelKey, list[int]] = {}
        self.missing: dict[PanelKey, list[str]] = {}
        for place, listed in enumerate(lists):
            own = earlier is not None and not place  # whose unscored genes the user has accepted already
            match = self.index.match(listed, ignore_missing or own, Messages() if own else messages)
            key = PanelKey(listed.name, "panel", len(match.columns))
            self.lists[key], self.columns[key], self.missing[key] = listed, match.columns, match.missing

    def run(self, options: EvaluateOptions, in_full: bool, progress: Progress) -> Run:
        """`in_full` adds all that a run folder holds, for the first panel."""
        study, planner, names = self.study, self.planner, self.study.sample.genes.names
        first, outcomes = next(iter(self.lists)), []
        plans = {key: plan for key in self.lists if (plan := self._plan(key))}
        sizes = sorted({key.k for key in plans})
        for folds in dict.fromkeys([study.folds, *(folds for folds, _ in plans.values())] if plans else []):
            forms = {key: forms for key, (own, forms) in plans.items() if own is folds}
            outcomes += self._score(folds, forms, sizes if folds is study.folds else [], progress)
        table = study.tabulate(outcomes)

        scores = []
        for key, listed in self.lists.items():
            genes = list(names[self.columns[key]])
            scores.append(panel_scores(table, key, genes) if table else PanelScores(name=key.panel, panel=genes))
            scores[-1].may_have_seen_cells = planner.may_have_seen(listed)
            if key not in plans:
                scores[-1].unscored_because = planner.why_unscored(listed)
                self.messages.warn(f"There is no held-out score: {scores[-1].unscored_because}.")
                continue
            scores[-1].by_siblings = any(form.genes != listed.genes for form in plans[key][1])
            if not _comparable(plans[key][0], study.folds):
                self.messages.warn(
                    f"{key.panel} is scored on its own folds, which differ, and so is not compared with the rest."
                )
        folds, by_fold = plans.get(first, (study.folds, []))
        report = EvaluateReport(
            **self._on(folds).provenance(options, table, [list(form.genes) for form in by_fold], self.messages),
            panels=scores,
        )
        if self.earlier:
            report.options, report.lists = self.earlier.report.options | report.options, self.earlier.report.lists
        if table:
            baselines = baselines_of(study.whole, sizes)
            report.baselines = [panel_scores(table, key, names[genes]) for key, genes in baselines.items()]
            pairs = [
                *combinations(plans, 2),
                *((key, other) for key in plans for other in baselines if key.k == other.k),
            ]
            fair = [key for key in plans if _comparable(plans[key][0], study.folds)] + list(baselines)
            report.differences = differences(table, [pair for pair in pairs if set(pair) <= set(fair)])
            report.warnings += score_warnings(report.panels, report)
        result = Run(report, split_table(study.sample, folds, self.columns[first]), table and table.frame)
        result.nomenclature = study.sample.genes.nomenclature
        report.gene_ids = study.ids_of([scores[0].panel, *report.folds.panels], self.lists[first])
        report.forced = self._forced(self.lists[first])
        if table and first in plans:
            fold_panels = [self.index.match(own, True, Messages()).columns for own in by_fold]
            describe_limits(report, self._on(folds), self.columns[first], fold_panels, table, first)
        if in_full:
            progress("Describing the panel", 0)
            constraints = replace(study.whole.constraints, included=[], unscored=self.missing[first])
            space, label_weight = replace(study.whole, constraints=constraints), float(bool(options.labels))
            result.plot_data = plot_data(space.profiles, study.sample, self.columns[first])
            complete(result, space, self.columns[first], label_weight, table, first)
            if len(scores) > 1:
                report.notes.append(
                    f"The tables, the pictures and the saved model are for the first panel, {first.panel}."
                )
        return result

    def _forced(self, listed: GeneList) -> list[str]:
        """Those that the panel's own run was told to include, by their names here."""
        forced = listed.run.forced if isinstance(listed, RunList) else []
        columns = {name: self.index.find(name, listed.ids.get(name, "")) for name in forced}
        return [name if column is None else self.index.genes.names[column] for name, column in columns.items()]

    def _plan(self, key: PanelKey) -> tuple[Folds, Sequence[GeneList]] | None:
        """The common folds if they fit the panel, and otherwise its own. Scores are still paired, cell by cell."""
        listed, folds = self.lists[key], self.study.folds
        if (forms := self.planner.stand_ins(listed, folds)) is None:
            folds = self.planner.folds([listed])
            forms = self.planner.stand_ins(listed, folds)
        return (folds, forms) if forms else None

    def _on(self, folds: Folds) -> Study:
        study = self.study
        return study if folds is study.folds else replace(study, folds=folds, fold_lists=[study.lists] * folds.count)

    def _score(
        self, folds: Folds, forms: Mapping[PanelKey, Sequence[GeneList]], sizes: list[int], progress: Progress
    ) -> list[Outcome]:
        study, outcomes = self._on(folds), []
        for fold in range(folds.count):
            progress("Scoring", fold / folds.count)
            panels = {key: self.index.match(own[fold], True, Messages()).columns for key, own in forms.items()}
            outcomes += study.score(fold, panels, sizes)
        return outcomes
