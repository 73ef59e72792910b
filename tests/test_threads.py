"""genepanel inside a program that has threads of its own."""

import io
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import pandas as pd
import pytest
from matplotlib.figure import Figure
from planted import planted_counts, select

import genepanel

OPTIONS = {"k": 5, "labels": "cell_type", "trials": 3}


@pytest.mark.parametrize("method", ["forward-rae", "bernoulli-rae"])
def test_no_process_is_forked(monkeypatch, method):
    """A fork inherits the locks of other threads, and cannot use autograd where torch has seen an accelerator."""
    monkeypatch.setattr(os, "fork", lambda: pytest.fail("forked"))
    run = select(planted_counts(), method=method, threads=2, report=True, out="run", **OPTIONS)
    assert len(run.report.folds.cells) == 3


def test_two_selections_run_while_a_third_thread_plots():
    done, settings = threading.Event(), dict(matplotlib.rcParams)

    def plot():
        while not done.wait(0.2):
            figure = Figure((2, 2))
            figure.add_subplot().plot([1, 2])
            figure.savefig(io.BytesIO())

    with ThreadPoolExecutor(3) as pool:
        plotting = pool.submit(plot)
        runs = [pool.submit(genepanel.select, planted_counts(), out=name, **OPTIONS) for name in "ab"]
        try:
            first, second = (run.result(120) for run in runs)
        finally:
            done.set()
        plotting.result()
    assert first.panel == second.panel == select(planted_counts(), **OPTIONS).panel
    pd.testing.assert_frame_equal(first.table, second.table)
    assert dict(matplotlib.rcParams) == settings
