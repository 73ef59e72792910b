"""Scoring given panels side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations

from genepanel.data.folds import Folds
from genepanel.errors import GenepanelError
from genepanel.exports.order import mean_counts_of
from genepanel.genes.lists import GeneList
from genepanel.genes.matching import GeneIndex, Matched
from genepanel.messages import Messages, Progress
from genepanel.options import EvaluateOptions, SearchOptions, validated
from genepanel.readers.load import Data
from genepanel.report.cautions import score_warnings
from genepanel.run.lists import RunList, panel_list, stored_lists
from genepanel.run.plot_data import plot_data
from genepanel.run.run import Run
from genepanel.run.schema import EvaluateReport, PanelScores
from genepanel.run.scores import differences, panel_scores
from genepanel.run.seen_cells import split_table
from genepanel.scoring.fold_scores import baselines_of
from genepanel.scoring.scorer import Outcome, PanelKey
from genepanel.study.describe import complete, describe_limits, describe_stock
from genepanel.study.opening import open_study
from genepanel.study.provenance import gene_ids, provenance
from genepanel.study.study import Study, start_job

CONSTRAINTS = set(SearchOptions.model_fields) - set(EvaluateOptions.model_fields) - {"type_weight", "scheduler"}


def evaluate_panels(
    data: Data,
    run: Run | None,
    panels: Sequence[GeneList],
    options: EvaluateOptions,
    ignore_missing: bool,
    in_full: bool,
    progress: Progress,
) -> Run:
    """With the `run` that was made from this data, its own panel comes first, and its folds are used.

    `in_full` adds all that a run folder holds, for the first panel.
    """
    if options.withheld == 0:
        raise GenepanelError(
            "with --test-fraction 0 there are no test cells to score. "
            + (f"Evaluate other data with --panel {run.name}." if run else "Raise it.")
        )
    panels = [panel_list(run), *panels] if run else panels
    # A run's constraints stay with its panel, so that it meets the same baselines, and its backups still obey them.
    stored = {name: value for name, value in (run.report.options if run else {}).items() if name in CONSTRAINTS}
    searched = validated(SearchOptions, stored | options.model_dump(exclude_unset=True))
    lists = {option: [listed] for option, listed in stored_lists(run).items()} if run else {}
    with start_job(searched, progress) as job:
        ordered = panels[0].run if in_full and isinstance(panels[0], RunList) and panels[0].run.report.genes else None
        mean_counts = mean_counts_of(ordered, data, {}) if ordered else None
        study = open_study(data, searched, lists, job, run, panels)
        evaluation = _Evaluation(study, panels, ignore_missing, run, job.messages)
        result = evaluation.run(options, in_full, progress)
    if mean_counts is not None:
        evaluation.keep_codebook(result, mean_counts)
    return result


def _comparable(first: Folds, second: Folds) -> bool:
    """Whether two sets of folds allow a fair comparison: the same number of folds, and the same scored cells."""
    return first.count == second.count and bool(((first.codes >= 0) == (second.codes >= 0)).all())


class _Evaluation:
    def __init__(
        self, study: Study, lists: Sequence[GeneList], ignore_missing: bool, earlier: Run | None, messages: Messages
    ) -> None:
        self.study, self.planner, self.earlier, self.messages = study, study.planner, earlier, messages
        self.index = GeneIndex(study.sample.genes, study.sample.name, study.whole.split.variances)
        self.lists: dict[PanelKey, GeneList] = {}
        self.columns: dict[PanelKey, list[int]] = {}
        self.matches: dict[PanelKey, Matched] = {}
        for place, listed in enumerate(lists):
            own = earlier is not None and not place  # whose unscored genes the user has accepted already
            match = self.index.match(listed, ignore_missing or own, Messages() if own else messages)
            key = PanelKey(listed.name, "panel", len(match.columns))
            self.lists[key] = listed
            self.matches[key] = match
            self.columns[key] = match.columns

    def run(self, options: EvaluateOptions, in_full: bool, progress: Progress) -> Run:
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
            scores.append(
                panel_scores(table, key, genes, bool(study.whole.options.in_situ))
                if table
                else PanelScores(name=key.panel, panel=genes)
            )
            scores[-1].may_have_seen_cells = planner.may_have_seen(listed)
            scores[-1].missing = self.matches[key].missing
            if self.earlier and (broken := study.whole.broken_by(self.columns[key], study.whole.constraints.forced)):
                scores[-1].broken_constraints = broken
                self.messages.warn(f"{key.panel} breaks a constraint of {self.earlier.name}: {'; '.join(broken)}.")
            if key not in plans:
                scores[-1].unscored_because = planner.why_unscored(listed)
                self.messages.warn(f"There is no held-out score: {scores[-1].unscored_because}.")
                continue
            scores[-1].by_siblings = any(form.genes != listed.genes for form in plans[key][1])
            if not _comparable(plans[key][0], study.folds):
                self.messages.warn(
                    f"{key.panel} is scored on different folds, so it is not compared with the other panels."
                )
        folds, by_fold = plans.get(first, (study.folds, []))
        report = EvaluateReport(
            **provenance(self._on(folds), options, table, [list(form.genes) for form in by_fold], self.messages),
            panels=scores,
        )
        if self.earlier:
            report.options, report.lists = self.earlier.report.options | report.options, self.earlier.report.lists
        report.stock = describe_stock(study.whole)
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
        report.gene_ids = gene_ids(study, [scores[0].panel, *report.folds.panels], self.lists[first])
        report.forced = self._forced(self.lists[first])
        if table and first in plans:
            fold_panels = [self.index.match(own, True, Messages()).columns for own in by_fold]
            describe_limits(report, self._on(folds), self.columns[first], fold_panels, table, first)
        if in_full:
            progress("Describing the panel", 0)
            constraints = replace(study.whole.constraints, included=[], forced=[], unscored=self.matches[first].missing)
            space, label_weight = replace(study.whole, constraints=constraints), float(bool(options.labels))
            result.plot_data = plot_data(space.profiles, study.sample, self.columns[first])
            complete(result, space, self.columns[first], label_weight, table, first)
            if len(scores) > 1:
                report.notes.append(
                    f"The tables, the plots and the saved model are for the first panel, {first.panel}."
                )
        return result

    def keep_codebook(self, result: Run, mean_counts: dict[str, list[float]]) -> None:
        """The first panel may have been ordered. Its codewords follow from its mean counts and its order of genes."""
        key, listed = next(iter(self.lists.items()))
        described = {gene.gene if gene.column is None else gene.column: gene for gene in result.report.genes}
        genes = [described[name if column is None else column] for name, column in self.matches[key].found.items()]
        if len(described) != len(listed.genes):
            raise GenepanelError(
                f"two genes of {listed.name} are the same gene in {self.study.sample.name}, so a new run folder could "
                "not keep its codebook. Remove --out."
            )
        result.report.genes = [gene.model_copy(update={"rank": rank}) for rank, gene in enumerate(genes, 1)]
        result.report.mean_counts = mean_counts
        result.report.earlier_panels = listed.run.report.earlier_panels if isinstance(listed, RunList) else []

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
