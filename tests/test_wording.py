"""Sentences of the summary that must not seem to contradict their own figures."""

from genepanel.report.wording import describe_condition, describe_forecast, describe_found
from genepanel.run.schema import ConditionScores, Forecast, TypeRecall


def test_a_weighted_recall_is_shown_where_the_count_says_otherwise():
    found = [describe_found(TypeRecall(type="B", recall=r, test_cells=2, found_cells=1)) for r in (0.5, 0.3)]
    assert found == ["B (1 of 2 found)", "B (1 of 2 found, or 30% by weight)"]


def test_a_condition_in_few_cells_is_unsure_and_not_poor():
    types = [
        {"type": "B", "balanced_accuracy": 0.6, "interval": (0.55, 0.65), "cells": 300},
        {"type": "Mk", "balanced_accuracy": 1, "interval": (0.4, 1), "cells": 3},
    ]
    scores = ConditionScores(
        balanced_accuracy=0.8, balanced_accuracy_interval=(0.7, 0.9), chance=0.5, by_type=types, untested=[]
    )
    assert describe_condition(scores) == (
        "Balanced accuracy is 80%, and guessing would give 50%. It is poorly detected in B (60%, 300 cells). "
        "The result could be chance in Mk (100%, 3 cells)."
    )


def test_a_forecast_for_targets_says_what_it_averages():
    assert "all other cells as one type" in describe_forecast(Forecast(low=0.5, high=0.7), True)
