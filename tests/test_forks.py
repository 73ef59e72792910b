"""Work that runs side by side on this machine."""

import multiprocessing
import os
import signal
import sys
import time

import pandas as pd
import pytest
from planted import planted_counts, select

from genepanel.errors import GenepanelError
from genepanel.forks import Forks, on_cores
from genepanel.runners import SERIAL, no_tick

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


@pytest.fixture(autouse=True)
def _no_worker_is_left():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


def test_threads_change_neither_the_panel_nor_a_score_nor_the_page(tmp_path):
    assert on_cores(2) is not SERIAL
    options = {"k": 5, "labels": "cell_type", "trials": 3, "report": True}
    one, two = (select(planted_counts(), threads=n, out=tmp_path / str(n), **options) for n in (1, 2))
    assert one.panel == two.panel == select(planted_counts(), threads=2, **options | {"report": False}).panel
    pd.testing.assert_frame_equal(one.table, two.table)
    pictures = [
        [part.partition('"')[0] for part in (run.folder / "report.html").read_text().split("base64,")[1:]]
        for run in (one, two)
    ]
    assert pictures[0] == pictures[1]
    assert len(pictures[0]) >= 6


def test_each_item_is_done_once_elsewhere_while_the_caller_works():
    own = []
    work = Forks(3).map(
        lambda base, item, tick: (base + item, os.getpid()), 10, range(7), no_tick, lambda: own.append(1)
    )
    results = sorted(work)
    assert [(index, value) for index, (value, _) in results] == [(index, 10 + index) for index in range(7)]
    assert os.getpid() not in {process for _, (_, process) in results}
    assert own == [1]


def refuse(*_):
    raise GenepanelError("no answer")


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("work", "meanwhile", "error", "text"),
    [
        (refuse, None, GenepanelError, "no answer"),
        (lambda *_: os.kill(os.getpid(), signal.SIGKILL), None, GenepanelError, "worker process died"),
        (lambda *_: time.sleep(600), refuse, GenepanelError, "no answer"),
        (lambda *_: time.sleep(600), interrupt, KeyboardInterrupt, None),
    ],
)
def test_a_failure_anywhere_reaches_the_caller_and_ends_the_workers(work, meanwhile, error, text):
    with pytest.raises(error, match=text):
        list(Forks(2).map(work, None, range(3), no_tick, meanwhile))


@pytest.mark.parametrize("lacking", ["os.fork", "multiprocessing.sharedctypes.RawArray"])
def test_where_no_worker_can_start_the_caller_does_the_work(monkeypatch, lacking):
    def fail(*_):
        raise BlockingIOError

    monkeypatch.setattr(lacking, fail)
    assert dict(Forks(2).map(lambda *_: os.getpid(), None, "ab", no_tick)) == {0: os.getpid(), 1: os.getpid()}


def test_a_worker_of_someone_elses_pool_may_have_no_children_and_works_in_turn():
    assert dict(Forks(2).map(lambda *_: on_cores(2) is SERIAL, None, [0], no_tick)) == {0: True}
