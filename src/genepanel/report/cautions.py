"""Findings in the scores that should change a decision."""

from collections.abc import Sequence

from genepanel.errors import listing
from genepanel.report.wording import SCORE_NAMES, decisive, direction, tested_types
from genepanel.run.schema import PanelReport, PanelScores, Score, SelectReport

FEW_OF_A_TYPE = 5
FEW_IN_ALL = 30
BEHIND = 0.03


def score_warnings(panels: Sequence[PanelScores], report: PanelReport) -> list[str]:
    warnings, scored = [], [panel for panel in panels if panel.imputation]
    for panel in scored:
        # Without labels to guide it, a panel is judged by its loss too.
        scores = {*decisive(panel), Score.LOSS}
        against = [d for d in report.differences if (d.first, d.second) == (panel.name, "random") and d.score in scores]
        if against and panel.name != "random" and all(direction(difference) < 1 for difference in against):
            names = " or ".join(SCORE_NAMES[difference.score] for difference in against)
            beside = " added to the included ones" * bool(report.forced and isinstance(report, SelectReport))
            warnings.append(f"{panel.name} is no better than random genes{beside} in {names}.")
        if (pilot := panel.pilot) and (pilot.markers_balanced_accuracy or 0) > pilot.balanced_accuracy + BEHIND:
            warnings.append(
                f"In the pilot's held-out cells, top markers do better than {panel.name}. Its samples may differ too "
                "much."
            )
    if (cells := sum(report.folds.cells)) < FEW_IN_ALL:
        warnings.append(f"Only {cells} {report.input.unit}s were tested, so all scores are uncertain.")
    if typing := scored[0].best_typing:
        tested = tested_types(typing)
        if few := [f"{one.type} ({one.test_cells})" for one in tested if one.test_cells < FEW_OF_A_TYPE]:
            warnings.append(f"Too few cells to judge these types: {listing(few)}.")
        if typing.untested:
            warnings.append(
                "These types could not be tested, as they have no cells both in and outside a scored fold: "
                f"{listing(typing.untested, 20)}."
                + " If each has one donor, --split-by none tests them."
                * bool(report.folds.split_by)
            )
    elif report.options["labels"]:
        warnings.append("No fold has labelled cells both in and outside it, so there are no cell-type scores.")
    return warnings
