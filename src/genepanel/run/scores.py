"""From the table of scores to the nested figures of report.json."""

from collections.abc import Iterable, Sequence
from itertools import compress
from statistics import fmean

import numpy as np
import pandas as pd

from genepanel.data.design import OTHERS, Design
from genepanel.run.schema import (
    Ceiling,
    ClassificationScores,
    ConditionOfType,
    ConditionScores,
    Confusion,
    CurvePoint,
    Difference,
    Forecast,
    ImputationScores,
    PanelScores,
    PilotScores,
    Score,
    Scores,
    StructureScores,
    TypeRecall,
)
from genepanel.scoring.bootstrap import interval
from genepanel.scoring.confusions import Confusions
from genepanel.scoring.forecast import Basis, forecast_range
from genepanel.scoring.scorer import CEILING, CLUSTERS, PanelKey, View
from genepanel.scoring.table import CONDITION, POOLED, ScoreTable

MOST_CONFUSED, FOUND_WELL = 10, 0.8
STILL_RISING = 0.05  # in balanced accuracy, between the last two points of a curve
FEWEST_IN_PILOT = 10  # cells of a type that is scored there
MEASURED_ENOUGH = 0.8  # of a panel, for the pilot to give its forecast


def panel_scores(table: ScoreTable, key: PanelKey, genes: Iterable[str], in_situ: bool = False) -> PanelScores:
    assayed = _view_scores(table, key, "assayed")
    return PanelScores(
        **dict(_view_scores(table, key, "reference")),
        name=key.panel,
        panel=list(genes),
        assayed=assayed if assayed.imputation else None,
        forecast=_forecast(table, key, in_situ),
        pilot=_pilot_scores(table, key),
        curve=size_curve(table, key),
    )


def size_curve(table: ScoreTable, key: PanelKey) -> list[CurvePoint]:
    view: View = "assayed" if table.sample.values == "counts" else "reference"
    others = {point for point, _, _ in table.draws if point.leading and point._replace(leading=None) == key}
    points, curve, earlier = sorted([*others, key] if others else [], key=lambda p: p.leading or p.k), [], set[str]()
    metric = "balanced_accuracy" if table.sample.labels else CONDITION
    typed = [point for point in points if (point, view, table.finest) in table.typed]
    found = {point: _found_well(table.confusion(point, view, table.finest)) for point in typed}
    for place, point in enumerate(points):
        loss, accuracy = table.draws[point, "reference", "loss"], table.draws.get((point, view, metric))
        clusters = table.draws.get((point, view, CLUSTERS))
        lasting = set.intersection(*(found.get(later, set()) for later in points[place:]))
        curve.append(
            CurvePoint(
                k=point.leading or point.k,
                loss=loss[0],
                loss_interval=interval(loss.clip(0)),
                balanced_accuracy=None if accuracy is None else accuracy[0],
                balanced_accuracy_interval=None if accuracy is None else interval(accuracy.clip(0, 1)),
                cluster_accuracy=None if clusters is None else clusters[0],
                cluster_accuracy_interval=None if clusters is None else interval(clusters.clip(0, 1)),
                types_gained=sorted(lasting - earlier),
            )
        )
        earlier = lasting
    return curve


def _found_well(confusions: Confusions) -> set[str]:
    cells = confusions.cells.sum(1)
    found = (confusions.cells.diagonal() >= FOUND_WELL * cells) & (cells > 0)
    return set(compress(confusions.names, found)) - {OTHERS}


def ceiling(table: ScoreTable, panels: Sequence[PanelScores]) -> Ceiling | None:
    """The score with all genes, unless a panel scored higher. None if that panel's curve still rises at its end."""
    draws = [own for (key, _, metric), own in table.draws.items() if (key, metric) == (CEILING, "balanced_accuracy")]
    if not draws:
        return None
    found = [Ceiling(balanced_accuracy=draws[0][0], interval=interval(draws[0].clip(0, 1)))]
    for point in (point for one in panels for point in one.curve):
        if point.balanced_accuracy is not None and point.balanced_accuracy_interval:
            found.append(Ceiling(balanced_accuracy=point.balanced_accuracy, interval=point.balanced_accuracy_interval))
    best = max(found, key=lambda one: one.balanced_accuracy)
    ends = ([point.balanced_accuracy or 0 for point in one.curve[-2:]] for one in panels if len(one.curve) > 1)
    rising = any(last == best.balanced_accuracy and last - before > STILL_RISING for before, last in ends)
    return None if rising else best


def _forecast(table: ScoreTable, key: PanelKey, in_situ: bool) -> Forecast | None:
    outcomes = table.in_pilot[key]
    recalls = _pilot_recalls(table, key, "by_annotate")
    basis: Basis
    if len(recalls) > 1 and fmean(one.measured for one in outcomes) >= MEASURED_ENOUGH:
        basis, score, types = "pilot", fmean(recalls.values()), len(recalls)
    else:
        basis = "in situ reference" if in_situ else "simulation"
        draws = table.draws.get((key, "assayed" if in_situ else "simulated tissue", "balanced_accuracy"))
        if draws is None:
            return None
        score, types = draws[0], len(table.sample.design.merged()[0])
    low, high = forecast_range(score, types, basis)
    return Forecast(low=low, high=high, basis=basis, score=score, chance=1 / types)


def _pilot_scores(table: ScoreTable, key: PanelKey) -> PilotScores | None:
    if not (recalls := _pilot_recalls(table, key, "by_panel")):
        return None
    markers, outcomes = _pilot_recalls(table, key, "by_markers"), table.in_pilot[key]
    return PilotScores(
        balanced_accuracy=fmean(recalls.values()),
        markers_balanced_accuracy=fmean(markers.values()) if markers else None,
        measured=fmean(one.measured for one in outcomes),
        cells=sum(len(one.truth) for one in outcomes),
        recall=dict(sorted(recalls.items(), key=lambda item: item[1])),
    )


def _pilot_recalls(table: ScoreTable, key: PanelKey, classifier: str) -> dict[str, float]:
    outcomes = table.in_pilot[key]
    if not outcomes or not all(len(getattr(one, classifier)) for one in outcomes):
        return {}
    names, places = table.sample.design.merged()
    truth, given = (places[np.concatenate([getattr(one, name) for one in outcomes])] for name in ("truth", classifier))
    scored = np.flatnonzero(np.bincount(truth) >= FEWEST_IN_PILOT)
    return {names[code]: float(np.mean(given[truth == code] == code)) for code in scored}


def differences(table: ScoreTable, pairs: Iterable[tuple[PanelKey, PanelKey]]) -> list[Difference]:
    found = []
    for pair in pairs:
        for score in (score for score in Score if score not in (Score.LINEAR_LOSS, Score.NMI)):
            first, second = (table.draws.get((key, score.view, score.metric)) for key in pair)
            if first is not None and second is not None:
                gap, names = first - second, {"first": pair[0].panel, "second": pair[1].panel}
                low, high = interval(gap if score.metric == "loss" else gap.clip(-1, 1))
                found.append(Difference(**names, score=score, difference=gap[0], interval=(low, high)))
    return found


class _Rows:
    """One panel's rows of the table, in one view."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame, self.pooled = frame, frame[(frame["by"] == "") & (frame["fold"] == POOLED)].set_index("metric")

    def figures(self, *metrics: str) -> dict[str, object]:
        """Each with its interval, under the names that the report gives them."""
        rows = {metric: self.pooled.loc[metric] for metric in metrics}
        intervals = {f"{metric}_interval": (row["low"], row["high"]) for metric, row in rows.items()}
        return {metric: row["value"] for metric, row in rows.items()} | intervals

    def by(self, grouping: str, metric: str) -> dict[str, float]:
        rows = self.frame[(self.frame["by"] == grouping) & (self.frame["metric"] == metric)]
        return dict(zip(rows["group"], rows["value"], strict=True))

    def breakdowns(self, *metrics: str) -> dict[str, object]:
        return {f"{m}_by_{grouping}": self.by(grouping, m) or None for m in metrics for grouping in ("batch", "donor")}


def _view_scores(table: ScoreTable, key: PanelKey, view: View) -> Scores:
    frame, design = table.of(key, view), table.sample.design
    rows, scores = _Rows(frame[frame["level"].isin(["", table.finest])]), Scores()
    if "loss" in rows.pooled.index:
        scores.imputation = ImputationScores.model_validate(
            rows.figures("loss", "linear_loss") | rows.breakdowns("loss")
        )
    if "nmi" in rows.pooled.index:
        scores.structure = StructureScores.model_validate(rows.figures("neighbour_overlap", "nmi"))
    for level in (level for level in design.levels if (key, view, level) in table.typed):
        shares, counts = (table.confusion(key, view, level, weighted) for weighted in (True, False))
        scores.levels[level] = _typing(_Rows(frame[frame["level"] == level]), shares, counts.rounded())
    scores.classification = scores.levels.get(table.finest)
    if CONDITION in rows.pooled.index:
        scores.condition = _condition(rows, design)
    return scores


def _condition(rows: _Rows, design: Design) -> ConditionScores:
    assert design.conditions is not None
    own, cells = (
        rows.frame[(rows.frame["metric"] == CONDITION) & (rows.frame["by"] == "type")],
        rows.by("type", "condition_cells"),
    )
    by_type = [
        ConditionOfType(
            type=row.group, cells=int(cells[row.group]), balanced_accuracy=row.value, interval=(row.low, row.high)
        )
        for row in own.sort_values("value", kind="stable").itertuples()
    ]
    pooled = rows.pooled.loc[CONDITION]
    return ConditionScores(
        balanced_accuracy=pooled["value"],
        balanced_accuracy_interval=(pooled["low"], pooled["high"]),
        chance=1 / len(design.conditions.names),
        by_type=by_type,
        untested=[name for name in (design.merged()[0] if design.labels else []) if name not in (*cells, OTHERS)],
    )


def _typing(rows: _Rows, weighted: Confusions, counted: Confusions) -> ClassificationScores:
    """`weighted` is in cells of the reference, and `counted` in scored cells."""
    cells, trained, recall, precision = (
        rows.by("type", metric) for metric in ("cells", "training_cells", "recall", "precision")
    )
    names, wrong = counted.names, counted.mistakes
    found, taken_for, taken = counted.cells.diagonal(), np.ravel(wrong.argmax(1)), np.ravel(wrong.max(1).toarray())
    recalls = [
        TypeRecall(
            type=name,
            recall=recall[name],
            precision=precision.get(name),
            test_cells=int(cells[name]),
            found_cells=found[code],
            taken_for=names[taken_for[code]] if taken[code] else None,
            taken_cells=taken[code],
        )
        for code, name in enumerate(names)
        if name in recall
    ]
    return ClassificationScores.model_validate(
        rows.figures("accuracy", "balanced_accuracy")
        | rows.breakdowns("accuracy", "balanced_accuracy")
        | {
            "recall": sorted(recalls, key=lambda one: (one.recall, -one.test_cells)),
            "untested": [name for name in cells if not cells[name] or not trained[name]],
            "most_confused": most_confused(weighted, counted, np.array([trained[name] > 0 for name in names])),
        }
    )


def most_confused(weighted: Confusions, counted: Confusions, trained: np.ndarray) -> list[Confusion]:
    """The largest shares of a type that are misclassified as another, among the types that are flagged."""
    wrong, names = weighted.mistakes.tocoo(), weighted.names
    shares = wrong.data / weighted.cells.sum(1)[wrong.row] * trained[wrong.row]
    worst = np.argsort(-shares, kind="stable")[: min(MOST_CONFUSED, np.count_nonzero(shares))]
    return [
        Confusion(type=names[true], taken_for=names[given], share=share, cells=counted.cells[true, given])
        for true, given, share in zip(wrong.row[worst], wrong.col[worst], shares[worst], strict=True)
    ]
