"""Results in plain words, the same in the terminal and in the HTML report."""

from genepanel.errors import listing
from genepanel.run.schema import ClassificationScores, Difference, PanelScores, Stability

SCORE_NAMES = {  # the first that a panel has is its headline
    "assayed.classification.balanced_accuracy": "balanced accuracy as assayed",
    "classification.balanced_accuracy": "balanced accuracy",
    "imputation.loss": "loss",
}
POOR_RECALL = 0.5


def headline(scores: PanelScores) -> str:
    return next(path for path in SCORE_NAMES if scores.figure(path) is not None)


def best_typing(scores: PanelScores) -> ClassificationScores | None:
    """As assayed where that is known, since it is what the experiment will give."""
    return scores.figure("assayed.classification") or scores.classification


def direction(difference: Difference) -> int:
    """1 if the first panel is clearly better, -1 if clearly worse, and 0 if the interval holds zero."""
    low, high = difference.interval
    higher = (low > 0) - (high < 0)
    return -higher if difference.score.endswith("loss") else higher


def describe_difference(difference: Difference) -> str:
    relation = {1: "beats", 0: "cannot be told from", -1: "is worse than"}[direction(difference)]
    low, high = difference.interval
    return (
        f"{difference.first} {relation} {difference.second}: {SCORE_NAMES[difference.score]} "
        f"{difference.difference:+.3f} (95% interval {low:+.3f} to {high:+.3f})"
    )


def describe_types(typing: ClassificationScores) -> str:
    poor = [f"{one.type} ({one.recall:.0%})" for one in typing.recall if one.recall < POOR_RECALL]
    worst = typing.recall[0]
    text = (
        f"{len(poor)} of {len(typing.recall)} types are found less than half of the time: {listing(poor, 5)}."
        if poor
        else f"Every type is found at least half of the time; the hardest is {worst.type} ({worst.recall:.0%})."
    )
    pairs = [f"{pair.type} for {pair.taken_for} ({pair.share:.0%})" for pair in typing.most_confused[:2]]
    return f"{text} Most often mistaken: {'; '.join(pairs)}." if pairs else text


def describe_stability(stability: Stability) -> str:
    if stability.jaccard is None:
        return "not measured, with one trial"
    besides = f". Without the included genes, they share {stability.shared_choices(stability.jaccard):.0%}" * bool(
        stability.included
    )
    return (
        f"Jaccard {stability.jaccard:.2f} ({stability.role_jaccard:.2f} with equivalent genes counted as one) and "
        f"adjusted Rand {stability.adjusted_rand:.2f}, over {len(stability.trials)} trials that differ in "
        f"{stability.trials_differ_in}{besides}"
    )
