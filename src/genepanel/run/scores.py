"""From the table of scores to the nested figures of report.json."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from genepanel.run.schema import (
    ClassificationScores,
    Confusion,
    CurvePoint,
    Difference,
    Forecast,
    ImputationScores,
    PanelScores,
    Score,
    Scores,
    StructureScores,
    TypeRecall,
)
from genepanel.scoring.bootstrap import interval
from genepanel.scoring.scorer import TISSUES, PanelKey, View
from genepanel.scoring.table import POOLED, ScoreTable

MOST_CONFUSED = 10
KEPT_AT_WORST = 0.71  # the least share of the score as assayed that a real tissue kept; simulation can be kinder


def panel_scores(table: ScoreTable, key: PanelKey, genes: Iterable[str]) -> PanelScores:
    assayed = _view_scores(table, key, "assayed")
    typed: View = "assayed" if assayed.imputation else "reference"
    points = [point for point in key.curve() if (point, "reference", "loss") in table.draws]
    curve = [
        CurvePoint(
            k=point.leading or point.k,
            loss=table.draws[point, "reference", "loss"][0],
            balanced_accuracy=table.draws.get((point, typed, "balanced_accuracy"), [None])[0],
        )
        for point in ([*points, key] if points else [])
    ]
    return PanelScores(
        **dict(_view_scores(table, key, "reference")),
        name=key.panel,
        panel=list(genes),
        assayed=assayed if assayed.imputation else None,
        forecast=_forecast(table, key),
        curve=curve,
    )


def _forecast(table: ScoreTable, key: PanelKey) -> Forecast | None:
    draws = [table.draws.get((key, view, "balanced_accuracy")) for view in ("assayed", *TISSUES)]
    scores = [one[0] for one in draws if one is not None]
    if len(scores) < len(draws):
        return None
    # Tissue adds faults to thinning, so only luck could put it above the score as assayed.
    low, high = sorted(min(score, scores[0]) for score in scores[1:])
    return Forecast(low=min(low, KEPT_AT_WORST * scores[0]), high=high)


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
    rows, scores = _Rows(table.of(key, view)), Scores()
    if "loss" in rows.pooled.index:
        scores.imputation = ImputationScores.model_validate(
            rows.figures("loss", "linear_loss") | rows.breakdowns("loss")
        )
    if "nmi" in rows.pooled.index:
        scores.structure = StructureScores.model_validate(rows.figures("neighbour_overlap", "nmi"))
    if "accuracy" in rows.pooled.index:
        scores.classification = _typing(rows, table.confusions[key, view])
    return scores


def _typing(rows: _Rows, confusion: np.ndarray) -> ClassificationScores:
    cells, trained, precision = (rows.by("type", metric) for metric in ("cells", "training_cells", "precision"))
    recalls = [
        TypeRecall(type=name, recall=recall, precision=precision.get(name), test_cells=int(cells[name]))
        for name, recall in rows.by("type", "recall").items()
    ]
    return ClassificationScores.model_validate(
        rows.figures("accuracy", "balanced_accuracy")
        | rows.breakdowns("accuracy", "balanced_accuracy")
        | {
            "recall": sorted(recalls, key=lambda one: (one.recall, -one.test_cells)),
            "untested": [name for name in cells if not cells[name] or not trained[name]],
            "most_confused": most_confused(
                confusion * np.array([[bool(trained[name])] for name in cells]), list(cells)
            ),
        }
    )


def most_confused(confusion: np.ndarray, names: list[str]) -> list[Confusion]:
    """The largest shares of a type that are taken for another."""
    shares = confusion / confusion.sum(1, keepdims=True).clip(1e-30)
    np.fill_diagonal(shares, 0)
    places = np.argsort(-shares, axis=None, kind="stable")[:MOST_CONFUSED]
    pairs = (divmod(int(place), len(shares)) for place in places)
    return [Confusion(type=names[a], taken_for=names[b], share=shares[a, b]) for a, b in pairs if shares[a, b] > 0]
