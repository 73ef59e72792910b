"""Whether a panel is good enough, and which types are at risk in tissue."""

from genepanel.report.page import Tone
from genepanel.report.wording import POOR_RECALL, direction, headline, tested_types
from genepanel.run.schema import PanelReport, PanelScores, Score

GOOD_FORECAST, FAIR_FORECAST = 0.7, 0.5  # the middle of the range


def types_at_risk(scores: PanelScores) -> list[str]:
    """Those with an expected recall under one half, the worst first.

    The expectation is the recall in the pilot or the reference, scaled so that its mean is the forecast.
    """
    if (typing := scores.best_typing) is None:
        return []
    recalls, mean = {one.type: one.recall for one in tested_types(typing)}, typing.balanced_accuracy
    if scores.forecast and scores.forecast.basis == "pilot" and scores.pilot:
        recalls = {name: scores.pilot.recall.get(name, recall) for name, recall in recalls.items()}
        mean = scores.pilot.balanced_accuracy
    factor = min(1, scores.forecast.middle / max(mean, 1e-9)) if scores.forecast else 1
    return sorted((name for name, recall in recalls.items() if factor * recall < POOR_RECALL), key=recalls.__getitem__)


def standings(scores: PanelScores, report: PanelReport) -> dict[str, int]:
    """For each other panel: 1 if this one is clearly better, -1 if it is clearly worse, and otherwise 0."""
    own = scores.name, headline(scores)
    return {one.second: direction(one) for one in report.differences if (one.first, one.score) == own}


def overall_verdict(scores: PanelScores, report: PanelReport) -> tuple[str, Tone]:
    expected = scores.forecast.middle if scores.forecast else 0
    if standings(scores, report).get("random", 1) < 1 and expected < GOOD_FORECAST:
        return "No. It is not clearly better than random genes.", "poor"
    if not scores.forecast:
        if headline(scores) == Score.LOSS:
            return "Not known for cell types, as there are no --labels to test them.", "unknown"
        return "Not known for tissue. These scores are for the reference only.", "unknown"
    if expected < FAIR_FORECAST:
        return "Probably not. Accuracy in tissue may be under 50%. Use more genes, or broader types.", "poor"
    if expected < GOOD_FORECAST:
        return "Only in part. Expect many cells to get the wrong type in tissue.", "mixed"
    if types_at_risk(scores) or (scores.best_typing and scores.best_typing.untested):
        return "Probably yes, except for some cell types.", "mixed"
    return "Probably yes.", "good"
