"""Results in plain words, the same in the terminal and in the HTML report."""

from collections.abc import Sequence

from genepanel.data.design import OTHERS
from genepanel.errors import counted, listing
from genepanel.run.schema import (
    ClassificationScores,
    ConditionScores,
    ConfusedPair,
    Difference,
    Explanation,
    Forecast,
    PanelReport,
    PanelScores,
    PilotScores,
    Report,
    Revision,
    Score,
    SizeAdvice,
    Stability,
    Stock,
    TypeRecall,
)

SCORE_NAMES = {  # the first that a panel has is its headline
    Score.ASSAYED_BALANCED_ACCURACY: "balanced accuracy",
    Score.BALANCED_ACCURACY: "balanced accuracy",
    Score.ASSAYED_CONDITION: "accuracy on the condition",
    Score.CONDITION: "accuracy on the condition",
    Score.LOSS: "imputation loss",
}
SIZE_SCORE_NAMES = {
    "balanced_accuracy": "balanced accuracy",
    "cluster_accuracy": "balanced accuracy on clusters",
    "explained": "the variance explained",
}
POOR_RECALL, SEEN_WELL = 0.5, 0.8


def percent(share: float) -> str:
    """Never rounded to all or to none."""
    return "over 99%" if 0.995 <= share < 1 else "under 1%" if 0 < share <= 0.005 else f"{share:.0%}"


def decimals(value: float) -> str:
    return "0.999" if 0.9995 <= value < 1 else f"{value:.3f}"


def format_score(score: Score, value: float) -> str:
    """Accuracies are percentages. Losses and NMI are plain numbers."""
    return decimals(value) if score.endswith(("loss", "nmi")) else share(value)


def share(value: float) -> str:
    return "99.9%" if 0.9995 <= value < 1 else f"{value:.1%}"


def format_difference(difference: Difference) -> str:
    factor, digits, unit = (1, 3, "") if difference.score.endswith("loss") else (100, 1, " percentage points")
    gap, low, high = (f"{factor * value:+.{digits}f}" for value in (difference.difference, *difference.interval))
    return f"{SCORE_NAMES[difference.score]} {gap}{unit} (95% interval {low} to {high})"


def headline(scores: PanelScores) -> Score:
    return next(path for path in SCORE_NAMES if scores.figure(path) is not None)


def decisive(scores: PanelScores) -> list[Score]:
    """The headline, and beside it any condition."""
    condition = Score.ASSAYED_CONDITION if scores.assayed else Score.CONDITION
    return list(dict.fromkeys([headline(scores), *[condition] * (scores.figure(condition) is not None)]))


def scores_by_donor(scores: PanelScores) -> dict[str, float]:
    """The headline score, if it is known by donor."""
    if scores.best_view.condition and not scores.best_typing:
        return {}
    if typing := scores.best_typing:
        return typing.balanced_accuracy_by_donor or {}
    return scores.imputation.loss_by_donor or {} if scores.imputation else {}


def direction(difference: Difference) -> int:
    """1 if the first panel is clearly better, -1 if clearly worse, and 0 if the interval holds zero."""
    low, high = difference.interval
    higher = (low > 0) - (high < 0)
    return -higher if difference.score.endswith("loss") else higher


def describe_difference(difference: Difference) -> str:
    relation = {1: "is better than", 0: "is not clearly different from", -1: "is worse than"}[direction(difference)]
    return f"{difference.first} {relation} {difference.second}: {format_difference(difference)}"


def describe_forecast(forecast: Forecast, targeted: bool) -> str:
    averaged = "the targets, with all other cells as one type" if targeted else "cell types"
    return (
        f"Expected accuracy in tissue: {percent(forecast.low)} to {percent(forecast.high)} (averaged over {averaged})."
    )


def describe_basis(forecast: Forecast) -> str:
    return {
        "simulation": "The range comes from a simulation that was calibrated on ten tissues.",
        "pilot": "This range comes from typing the pilot's cells with the panel's genes.",
        "in situ reference": "This range comes from the reference's own cells, and holds for the same platform.",
    }[forecast.basis]


def describe_pilot(pilot: PilotScores) -> str:
    text = (
        f"In held-out cells of the pilot, the panel gives the same type as all of the pilot's genes "
        f"for {percent(pilot.balanced_accuracy)} of cells (averaged over types)."
    )
    if pilot.markers_balanced_accuracy is not None:
        text += f" The same number of top markers reach {percent(pilot.markers_balanced_accuracy)}."
    if weak := [f"{name} ({percent(recall)})" for name, recall in pilot.recall.items() if recall < POOR_RECALL]:
        text += f" The weakest types are {listing(weak, 3)}."
    if pilot.measured < 1:
        text += f" Only the {percent(pilot.measured)} of the panel that the pilot measured could be used."
    return text


def describe_advice(advice: SizeAdvice, recommended: int, budgeted: bool) -> str:
    scores = [f"{percent(score)} with {counted(size, 'gene')}" for size, score in advice.scores.items()]
    text = f"{SIZE_SCORE_NAMES[advice.score].capitalize()} is {', '.join(scores)}." * bool(scores)
    text += " Sizes above this panel's ignore --budget." * budgeted
    return text + " Larger panels were not tested." * (max(advice.scores, default=0) <= recommended)


def size_bound(advice: SizeAdvice | None, recommended: int) -> str:
    """The advice is a lower bound where the curve ends before it levels off."""
    return "at least" if advice and max(advice.scores, default=0) <= recommended else "about"


def describe_scope(report: Report, panels: Sequence[PanelScores]) -> str:
    """Which cells the scores hold for."""
    folds = report.folds
    unit = report.input.unit
    cells = counted(sum(folds.cells), unit)
    if folds.one_split:
        text = f"Tested on {cells} that were not used to select genes."
    else:
        text = f"Cross-validated on {cells} in {counted(len(folds.cells), 'fold')}."
        text += f" A fold is a part of the {unit}s that is set aside for testing."
    if repeated := [panel.name for panel in panels if panel.by_siblings]:
        whose = f" of {listing(repeated)}" * (report.command == "evaluate")
        text += f" The genes{whose} were selected again for each fold, without the {unit}s that were then tested."
    if folds.intervals_from == "donors":
        text += f" Each {folds.split_by} ({folds.donors:,} in all) was held out whole."
    elif folds.split_by:
        text += f" Only {counted(folds.donors, 'donor')} could be scored, so the score may not hold for new donors."
    else:
        text += " Not tested on new donors."
    if doubtful := [panel.name for panel in panels if panel.may_have_seen_cells]:
        lists = listing(doubtful) if report.command == "evaluate" else "A gene list among the options"
        text += f" {lists} may have seen these {unit}s, which would make the score too high."
    return text


def tested_types(typing: ClassificationScores) -> list[TypeRecall]:
    """With target types, the pooled other cells are left out."""
    left_out = {*typing.untested, OTHERS}
    return [one for one in typing.recall if one.type not in left_out]


def describe_found(one: TypeRecall) -> str:
    """In counts, because a percentage of a few cells is misleading."""
    found = f"{one.found_cells:,} of {one.test_cells:,}" if one.found_cells is not None else percent(one.recall)
    wrong = f", {one.taken_cells:,} misclassified as {one.taken_for}" if one.taken_for else ""
    # Sampled cells have unequal weights, so a plain count can seem to contradict the verdict.
    plain = one.recall if one.found_cells is None else one.found_cells / max(one.test_cells, 1)
    differs = (plain < POOR_RECALL) != (one.recall < POOR_RECALL)
    return f"{one.type} ({found} found{f', or {percent(one.recall)} by weight' * differs}{wrong})"


def describe_targets(typing: ClassificationScores) -> str:
    clauses = [
        f"{one.type}: {percent(one.recall)} of {counted(one.test_cells, 'cell')} found, and "
        + (
            "no cell got this label"
            if one.precision is None
            else f"{percent(one.precision)} of the cells with this label are right"
        )
        for one in tested_types(typing)
    ]
    return "".join(f"{clause}. " for clause in clauses).strip()


def describe_levels(scores: PanelScores) -> str:
    """Empty for one level."""
    levels = scores.best_view.levels
    named = [f"{percent(own.balanced_accuracy)} for {level}" for level, own in levels.items()]
    return f"Balanced accuracy is {', '.join(named[:-1])}, and {named[-1]}." if len(levels) > 1 else ""


def describe_condition(condition: ConditionScores) -> str:
    weak = [one for one in condition.by_type if one.balanced_accuracy < SEEN_WELL]
    unsure = [one for one in condition.by_type if one not in weak and one.interval[0] <= condition.chance]
    text = (
        f"Balanced accuracy is {percent(condition.balanced_accuracy)}, and guessing would give {condition.chance:.0%}."
    )
    for words, types in (("It is poorly detected in", weak), ("The result could be chance in", unsure)):
        if types and len(condition.by_type) > 1:
            named = [f"{one.type} ({percent(one.balanced_accuracy)}, {counted(one.cells, 'cell')})" for one in types]
            text += f" {words} {listing(named, 4)}."
    return text + f" Too few cells to test: {listing(condition.untested, 4)}." * bool(condition.untested)


def describe_remedy(pair: ConfusedPair) -> str:
    if pair.error is None or pair.gain is None or pair.gain_interval is None:
        return "too few cells to say which gene would help"
    if pair.gene is None:
        return "no gene of this reference was found to help"
    unsure = ", which could be chance" * (pair.gain_interval[0] <= 0)
    return f"adding {pair.gene} would remove about {percent(pair.gain / max(pair.error, 1e-9))} of these errors{unsure}"


def describe_pair(pair: ConfusedPair) -> str:
    return (
        f"{pair.first} is misclassified as {pair.second} in {pair.first_as_second:,} of "
        f"{counted(pair.first_cells, 'cell')}, "
        f"and the reverse in {pair.second_as_first:,} of {pair.second_cells:,}; {describe_remedy(pair)}."
    )


def describe_size(scores: PanelScores, report: PanelReport) -> str:
    """What more genes would bring."""
    last, own, text = scores.curve[-1], len(scores.panel), ""
    if last.k > own and last.balanced_accuracy is not None:
        gained = [name for point in scores.curve if point.k > own for name in point.types_gained]
        text = (
            f"From {counted(own, 'gene')} to {last.k:,}, balanced accuracy goes from "
            f"{percent(scores.figure(headline(scores)))} to {percent(last.balanced_accuracy)}"
            + f", and {listing(gained, 3)} would be found well too" * bool(gained)
            + ". "
        )
    elif last.k > own and scores.imputation:
        losses = f"{decimals(scores.imputation.loss)} to {decimals(last.loss)}"
        text = f"From {counted(own, 'gene')} to {last.k:,}, the imputation loss goes from {losses}. "
    if report.ceiling:
        text += f"Even a much larger panel is unlikely to exceed {percent(report.ceiling.balanced_accuracy)}."
    return text.strip()


def describe_untested(typing: ClassificationScores) -> str:
    """With a space before it, or empty."""
    if not typing.untested:
        return ""
    missed = len({one.type for one in typing.recall}.intersection(typing.untested))
    counts = " A type whose cells are all in one fold counts as missed."
    return (
        f" {counted(len(typing.untested), 'type')} could not be tested: {listing(typing.untested, 8)}."
        + counts * bool(missed)
    )


def describe_types(typing: ClassificationScores, targeted: bool) -> str:
    tested, text = tested_types(typing), ""
    if targeted:
        return describe_targets(typing) + describe_untested(typing)
    if poor := [describe_found(one) for one in tested if one.recall < POOR_RECALL]:
        text = f"{describe_missed(len(poor), len(tested))[:-1]}: {listing(poor, 5)}."
    elif tested:
        every = f"Each of the {len(tested):,} tested types" if typing.untested else "Every type"
        text = f"{every} is found in at least half of its cells. The weakest is {describe_found(tested[0])}."
    return (text + describe_imprecise(typing) + describe_untested(typing)).strip()


def describe_missed(poor: int, tested: int) -> str:
    return f"{poor:,} of {counted(tested, 'type')} {'is' if poor == 1 else 'are'} missed in most cells."


def describe_imprecise(typing: ClassificationScores) -> str:
    """With a space before it, or empty. A rare type can be found well, and still have many false positives."""
    precisions = sorted((one.precision, one.type) for one in tested_types(typing) if one.precision is not None)
    wrong = [f"{name} ({percent(precision)} right)" for precision, name in precisions if precision < POOR_RECALL]
    return f" Most cells with these labels are of another type: {listing(wrong, 3)}." if wrong else ""


def describe_recurrence(stability: Stability) -> str:
    """How often the trials chose the genes of the delivered panel."""
    assert stability.recurrence is not None
    assert stability.role_recurrence is not None
    besides = f", apart from {counted(stability.included, 'required gene')}" * bool(stability.included)
    text = f"On average, a trial chose {percent(stability.recurrence)} of this panel's genes{besides}."
    if stability.role_recurrence > stability.recurrence + 0.005:
        text += f" Counting genes with the same pattern as one, it chose {percent(stability.role_recurrence)}."
    return text + f" No trial chose {listing(stability.unrepeated, 5)}." * bool(stability.unrepeated)


def describe_stability(stability: Stability) -> str:
    if stability.recurrence is None:
        return "Not measured. That needs a report, at least two trials, and a gene to choose."
    return (
        f"{len(stability.trials)} trials (repeated searches) chose {percent(stability.recurrence)} of these genes on "
        f"average. Jaccard {stability.jaccard:.2f}, adjusted Rand {stability.adjusted_rand:.2f} (1 is identical)."
    )


def describe_revision(revision: Revision, budget: float | None) -> list[tuple[str, str]]:
    lines = [
        (kind.capitalize(), listing(genes, 20))
        for kind in ("dropped", "added")
        if (genes := [one.gene for one in revision.changes if one.change == kind])
    ]
    if revision.load_before is not None and revision.load_after is not None:
        limit = f", with a budget of {budget:g}" if budget else ""
        loads = f"{revision.load_before:.3g} before, and {revision.load_after:.3g} now"
        lines.append(("Load", f"Counts per cell in the most crowded type: {loads}{limit}."))
    freed = f" These genes' codewords are now free: {listing(list(revision.freed_codewords), 10)}." * bool(
        revision.freed_codewords
    )
    return [*lines, ("Codewords", f"Every kept gene keeps its codeword, round and channel.{freed}")]


def describe_stock(stock: Stock) -> str:
    scored = stock.genes - len(stock.unscored)
    lacking = f" The reference lacks {listing(stock.unscored, 5)}." * bool(stock.unscored)
    return f"{scored:,} of its {stock.genes:,} genes ({percent(scored / stock.genes)}) could be scored.{lacking}"


def recall_changes(before: PanelScores, after: PanelScores) -> list[tuple[str, float, float]]:
    """Each type with its recall before and after, the largest change first."""
    if not before.best_typing or not after.best_typing:
        return []
    earlier = {one.type: one.recall for one in before.best_typing.recall}
    rows = [(one.type, earlier[one.type], one.recall) for one in tested_types(after.best_typing) if one.type in earlier]
    return sorted(rows, key=lambda row: -abs(row[2] - row[1]))


def describe_starting_point(before: PanelScores, after: PanelScores) -> str:
    score = headline(after)
    now, then = (format_score(score, own.figure(score)) for own in (after, before))
    text = f"{SCORE_NAMES[score].capitalize()} is {now}, and {then} for {before.name}."
    moved = [
        f"{name} {percent(old)} to {percent(new)}"
        for name, old, new in recall_changes(before, after)[:4]
        if abs(new - old) >= 0.02
    ]
    return text + f" Recall changes most for: {', '.join(moved)}." * bool(moved)


def describe_explanation(one: Explanation) -> list[tuple[str, str]]:
    unit = " counts per cell" * (one.load_with is not None)
    levels = [f"{name} {level:.3g}" for name, level in one.expression.items() if level or not unit]
    marks = f" It marks {listing(one.marks, 4)}." * bool(one.marks)
    lines = [("Why", one.reason), ("Expression", f"Mean{unit}: {', '.join(levels) or 'none'}.{marks}")]
    subject = "It changes" if one.status in ("chosen", "included") else "Adding it would change"
    effects = [format_difference(own) for own in one.effects]
    gains = [f"{name} ({100 * gain:+.0f} points)" for name, gain in one.recall_gains.items()]
    if effects:
        lines.append(
            (
                "Effect",
                f"{subject} {' and '.join(effects)}." + f" Recall rises most for {listing(gains)}." * bool(gains),
            )
        )
    if one.load_with is not None and one.status != "stock":
        lines.append(
            (
                "Load",
                f"The most crowded type has {one.load_without:.3g} counts per cell without it, "
                f"and {one.load_with:.3g} with it.",
            )
        )
    return lines + [("Cautions", "; ".join(one.cautions))] * bool(one.cautions)


def ranked_panels(panels: Sequence[PanelScores], report: PanelReport) -> list[tuple[PanelScores, str]]:
    """Best first, each compared with the best."""
    score = headline(panels[0])
    ranked = sorted(panels, key=lambda one: one.figure(score), reverse=score != Score.LOSS)
    gaps = {frozenset((one.first, one.second)): one for one in report.differences if one.score == score}
    standings = ["best"]
    for panel in ranked[1:]:
        gap = gaps.get(frozenset((ranked[0].name, panel.name)))
        standings.append(
            "not comparable" if gap is None else "clearly worse" if direction(gap) else "no clear difference"
        )
    return list(zip(ranked, standings, strict=True))


def share_scored(panel: PanelScores) -> str:
    listed = len(panel.panel) + len(panel.missing)
    return f"{len(panel.panel):,} of {listed:,} ({percent(len(panel.panel) / listed)})"


def recall_grid(panels: Sequence[PanelScores]) -> dict[str, list[float | None]]:
    """By type, the recall of each panel. The types on which the panels differ most come first."""
    recalls = [
        {one.type: one.recall for one in panel.best_typing.recall} if panel.best_typing else {} for panel in panels
    ]
    spreads = {
        name: max(own.get(name, recall) for own in recalls) - min(own.get(name, recall) for own in recalls)
        for name, recall in recalls[0].items()
    }
    return {name: [own.get(name) for own in recalls] for name in sorted(spreads, key=lambda name: -spreads[name])}
