"""Results in plain words, the same in the terminal and in the HTML report."""

from collections.abc import Sequence

from genepanel.errors import counted, listing
from genepanel.run.schema import (
    ClassificationScores,
    Difference,
    Forecast,
    PanelScores,
    Report,
    Score,
    Stability,
    TypeRecall,
)

SCORE_NAMES = {  # the first that a panel has is its headline
    Score.ASSAYED_BALANCED_ACCURACY: "balanced accuracy as assayed",
    Score.BALANCED_ACCURACY: "balanced accuracy",
    Score.LOSS: "loss",
}
POOR_RECALL = 0.5


def headline(scores: PanelScores) -> Score:
    return next(path for path in SCORE_NAMES if scores.figure(path) is not None)


def scores_by_donor(scores: PanelScores) -> dict[str, float]:
    """The headline score."""
    if typing := scores.best_typing:
        return typing.balanced_accuracy_by_donor or {}
    return scores.imputation.loss_by_donor or {} if scores.imputation else {}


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


def describe_forecast(forecast: Forecast) -> str:
    return (
        f"In tissue, expect {forecast.low:.0%} to {forecast.high:.0%} of an average type's cells to be named rightly."
    )


def describe_scope(report: Report, panels: Sequence[PanelScores]) -> str:
    """What the scores speak for, and what they do not."""
    folds = report.folds
    cells = f"{sum(folds.cells):,} samples"
    text = f"Scored on {cells} " + (
        "that were withheld." if folds.one_split else f"in {counted(len(folds.cells), 'fold')}."
    )
    if siblings := [panel.name for panel in panels if panel.by_siblings]:
        whose = (
            listing(siblings)
            if report.command == "evaluate"
            else "each panel"
            if len(panels) > 1 and report.command == "compare"
            else "this panel"
        )
        text += f" The scores of {whose} are those of its siblings: the same search, without each fold in turn."
    if folds.intervals_from == "donors":
        text += f" Each {folds.split_by} ({folds.donors:,} in all) was held out whole."
    elif folds.split_by:
        text += f" Only {counted(folds.donors, 'donor')} could be scored, so the score does not speak for new donors."
    else:
        text += " Donors were not held out, so the score does not speak for new donors."
    if doubtful := [panel.name for panel in panels if panel.may_have_seen_cells]:
        lists = listing(doubtful) if report.command == "evaluate" else "A gene list among the options"
        text += f" {lists} may have seen these cells, which would flatter the score."
    return text


def tested_types(typing: ClassificationScores) -> list[TypeRecall]:
    return [one for one in typing.recall if one.type not in typing.untested]


def describe_untested(typing: ClassificationScores) -> str:
    """With a space before it, or empty."""
    if not typing.untested:
        return ""
    missed = len(typing.recall) - len(tested_types(typing))
    counts = " A type that no fold could learn counts as missed."
    return (
        f" {counted(len(typing.untested), 'type')} could not be tested: {listing(typing.untested, 8)}."
        + counts * bool(missed)
    )


def describe_types(typing: ClassificationScores) -> str:
    tested, text = tested_types(typing), ""
    if poor := [f"{one.type} ({one.recall:.0%})" for one in tested if one.recall < POOR_RECALL]:
        text = f"{len(poor)} of {len(tested)} types are found less than half of the time: {listing(poor, 5)}."
    elif tested:
        every = f"Each of the {len(tested)} tested types" if typing.untested else "Every type"
        text = f"{every} is found at least half of the time; the hardest is {tested[0].type} ({tested[0].recall:.0%})."
    text += describe_imprecise(typing) + describe_untested(typing)
    pairs = [f"{pair.type} for {pair.taken_for} ({pair.share:.0%})" for pair in typing.most_confused[:2]]
    return (f"{text} Most often mistaken: {'; '.join(pairs)}." if pairs else text).strip()


def describe_imprecise(typing: ClassificationScores) -> str:
    """With a space before it, or empty. A rare type can be found well, and still be swamped by false calls."""
    precisions = sorted((one.precision, one.type) for one in tested_types(typing) if one.precision is not None)
    wrong = [f"{name} ({precision:.0%} right)" for precision, name in precisions if precision < POOR_RECALL]
    return f" Most cells given these names are something else: {listing(wrong, 3)}." if wrong else ""


def describe_recurrence(stability: Stability) -> str:
    """Of the delivered panel, in the trials."""
    assert stability.recurrence is not None
    assert stability.role_recurrence is not None
    besides = f"Apart from {counted(stability.included, 'gene')} that all were given, a" if stability.included else "A"
    text = f"{besides} trial had {stability.recurrence:.0%} of this panel's genes"
    if stability.role_recurrence > stability.recurrence + 0.005:
        text += f", or {stability.role_recurrence:.0%} if genes that behave alike count as one"
    text += f". Most trials had {len(stability.core) or 'none'} of them"
    return text + (f", and no trial had {listing(stability.unrepeated, 5)}." if stability.unrepeated else ".")


def describe_stability(stability: Stability) -> str:
    if stability.recurrence is None:
        return "not measured: that needs a report, two trials or more, and a gene to choose"
    return (
        f"{describe_recurrence(stability)} Between the {len(stability.trials)} trials, which differ in "
        f"{stability.trials_differ_in}, Jaccard is {stability.jaccard:.2f}."
    )
