import gc
import os
import signal
import socket
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from distributed import LocalCluster
from planted import annotated, evaluate, factor_model, planted_counts, select, split_of
from scipy import sparse

import genepanel
from genepanel import runners
from genepanel.data import matrix
from genepanel.data.folds import TEST
from genepanel.messages import Messages
from genepanel.selection.methods.reconstruction import Reconstruction
from genepanel.study import study


def atlas(cells=12_000):
    """Every 400th cell is of a rare type that gene59 marks, and every 1,000th of a small batch."""
    adata = planted_counts(cells=cells, donors=None)
    values, rare = adata.X.toarray(), np.arange(cells) % 400 == 7
    values[:, 59] = 15 * rare
    adata.X = sparse.csr_matrix(values)
    adata.obs["cell_type"] = np.where(rare, "rare", adata.obs["cell_type"])
    adata.obs["batch"] = np.where(np.arange(cells) % 1000 == 1, "small", "large")
    return adata


@pytest.mark.parametrize("labels", ["cell_type", None])
def test_a_sample_keeps_rare_types_and_batches_and_its_weights_describe_the_whole(labels):
    adata, messages = atlas(), Messages()
    split = split_of(adata, messages, max_cells=600, labels=labels, batch="batch")
    used = split.sample.rows
    assert len(used) == pytest.approx(600, abs=5)
    assert (adata.obs["cell_type"].iloc[used] == "rare").sum() >= 25
    assert (adata.obs["batch"].iloc[used] == "small").sum() >= 10
    known = split.train
    assert known.weights.sum() == pytest.approx(9600, rel=0.02)
    means = np.average(known.counts.columns([0, 59]), 0, known.weights)
    np.testing.assert_allclose(means, adata.X[split.sample.reference_parts != TEST][:, [0, 59]].mean(0).A1, rtol=0.25)
    assert "sample of" in messages.notes[0]


def test_without_labels_a_type_of_one_cell_in_two_thousand_gets_a_marker():
    random = np.random.default_rng(0)
    adata = planted_counts(cells=40_000, genes=40, donors=None)
    rates = np.where(np.arange(40_000)[:, None] % 2000 == 7, 15, 0.001).repeat(2, 1)
    adata = annotated(sparse.hstack([adata.X, sparse.csr_matrix(random.poisson(rates))], "csr"))
    assert max(int(gene[4:]) for gene in select(adata, k=12, max_cells=2000, max_candidates=30).panel) >= 40


def test_scores_of_a_sample_are_those_of_the_whole():
    adata = atlas(4000)
    whole, sampled = (evaluate(adata, ["gene0", "gene3"], max_cells=n, labels="cell_type").scores for n in (4000, 1000))
    assert sampled.imputation.loss == pytest.approx(whole.imputation.loss, abs=0.03)
    assert sampled.classification.accuracy == pytest.approx(whole.classification.accuracy, abs=0.04)


def test_the_sample_is_the_same_in_any_storage_and_ignores_test_cells(monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_VALUES", 50_000)
    adata, runs = atlas(), []
    for storage in (sparse.csr_matrix, sparse.csc_matrix, lambda x: x.toarray()):
        adata.X = storage(adata.X)
        adata.write_h5ad("atlas.h5ad", compression="gzip")
        runs.append(select(Path("atlas.h5ad"), k=5, labels="cell_type", max_cells=600, test_fraction=0.2))
    assert "gene59" in runs[0].panel
    assert all(
        (run.panel, run.report.input.fingerprint) == (runs[0].panel, runs[0].report.input.fingerprint) for run in runs
    )
    test = (runs[0].split["part"] == "test").to_numpy()
    adata.X[test] = np.random.default_rng(0).poisson(40, (test.sum(), 60))
    changed = select(adata, k=5, labels="cell_type", max_cells=600, test_fraction=0.2)
    assert changed.split[~test].equals(runs[0].split[~test])
    assert changed.panel == runs[0].panel
    assert changed.report.input.fingerprint != runs[0].report.input.fingerprint
    adata.X[11_111, 4] = np.inf
    with pytest.raises(genepanel.GenepanelError, match="gene4 in sample cell11111"):
        select(adata, k=5, max_cells=600)


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_cluster_gives_the_serial_result_even_when_a_worker_is_killed(monkeypatch):
    monkeypatch.setattr(matrix, "BLOCK_VALUES", 100_000)
    atlas().write_h5ad("atlas.h5ad")
    options = {"labels": "cell_type", "max_cells": 600, "threads": 1, "device": "cpu"}
    serial = genepanel.select("atlas.h5ad", 6, trials=4, **options)
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, memory_limit=0
    ) as cluster:
        killed = []

        def kill_one_midway(stage, share):
            if stage == "Running trials" and 0.1 < share < 0.6 and not killed:
                killed.append(cluster.workers[0].pid)
                os.kill(killed[0], signal.SIGKILL)

        options["scheduler"] = cluster.scheduler_address
        spread = genepanel.select("atlas.h5ad", 6, trials=4, progress=kill_one_midway, **options)
        with pytest.warns(genepanel.GenepanelWarning, match="matches no gene"):
            grid = genepanel.compare(
                "atlas.h5ad",
                6,
                method="forward-rae,greedy",
                trials=1,
                random_panels=2,
                exclude_pattern=["x"],
                **options,
            )
    assert killed
    assert (spread.panel, spread.report.stability) == (serial.panel, serial.report.stability)
    assert spread.report.classification == serial.report.classification
    assert grid.report.results[0].panel == serial.panel


def test_a_scheduler_that_does_not_answer(cli, reference, monkeypatch):
    monkeypatch.setattr(runners, "CONNECT_SECONDS", 1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        assert (
            "no dask scheduler answers" in cli("select", reference, "--k", 3, "--scheduler", address, status=1).stderr
        )


def test_running_out_of_gpu_memory_is_explained(cli, reference, monkeypatch):
    def exhausted(*arguments):
        raise torch.cuda.OutOfMemoryError

    monkeypatch.setattr(Reconstruction, "screen", exhausted)
    assert "GPU ran out of memory" in cli("select", reference, "--k", 3, status=1).stderr


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_graphs_replay_what_plain_steps_do(monkeypatch):
    options = {"k": 4, "method": "gaussian-rae", "trials": 3, "device": "cuda", "test_fraction": 0}
    replayed = select(annotated(factor_model()), **options).report.stability.trials
    monkeypatch.setattr("genepanel.selection.methods.elimination.Graphed", lambda step: step)
    assert select(annotated(factor_model()), **options).report.stability.trials == replayed


def test_a_fold_is_freed_without_the_cycle_collector(monkeypatch, request):
    splits, preprocess = [], study.preprocess

    def remembered(*arguments):
        splits.append(weakref.ref(split := preprocess(*arguments)))
        return split

    monkeypatch.setattr(study, "preprocess", remembered)
    request.addfinalizer(gc.enable)
    gc.disable()
    select(planted_counts(), k=4, labels="cell_type", trials=3, report=True)
    assert [split() for split in splits] == [None] * 3
