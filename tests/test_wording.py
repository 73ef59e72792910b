"""Sentences of the summary that must not seem to belie their own figures."""

import pytest

from genepanel.report.prose import how_many
from genepanel.report.wording import describe_condition, describe_forecast, describe_found
from genepanel.run.schema import ConditionScores, CurvePoint, Forecast, PanelScores, SelectReport, TypeRecall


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
    assert describe_condition(scores, True) == (
        "Balanced accuracy as assayed is 80%, where guessing gives 50%. It is seen poorly in B (60%, 300 cells). "
        "It could be chance in Mk (100%, 3 cells)."
    )


def test_a_forecast_for_targets_says_what_it_averages():
    assert "count as one type" in describe_forecast(Forecast(low=0.5, high=0.7), True)


@pytest.mark.parametrize(("at_four", "words"), [(0.7, "still rises past"), (0.89, "little is gained past 4")])
def test_little_is_said_to_be_gained_only_if_the_curve_agrees(at_four, words):
    curve = [
        CurvePoint(k=k, loss=0.5, balanced_accuracy=score, balanced_accuracy_interval=(score - 0.03, score + 0.03))
        for k, score in ((4, at_four), (8, 0.9))
    ]
    scores = PanelScores(name="panel", panel=list("abcdefgh"), curve=curve)
    assert words in how_many(scores, SelectReport.model_construct(ceiling=None), 4).detail
