import json
import os
import re
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from planted import planted_counts

from genepanel.selection.methods.forward_rae import ForwardRae

QUICK = ("--k", 4, "--method", "greedy", "--trials", 1, "--test-fraction", 0)


def test_the_run_folder_and_the_streams(cli, reference):
    result = cli("select", reference, "--k", 4, "--labels", "cell_type", "--trials", 3)
    (folder,) = Path().iterdir()
    assert folder.name == "cells-forward-rae-k4"
    report = json.loads((folder / "report.json").read_text())
    assert result.stdout == (folder / "panel.txt").read_text() == "".join(f"{g}\n" for g in report["panel"])
    assert sorted(report["files"]) == sorted(path.name for path in folder.iterdir())
    assert "raw counts" in result.stderr
    assert "labels guided" in result.stderr
    assert report["classification"]["balanced_accuracy"] > 0.95
    assert np.shape(report["stability"]["trials"]) == (3, 4)
    assert report["stability"]["candidates"] == 60

    tables = {name: pd.read_csv(folder / f"{name}.tsv", sep="\t") for name in ("panel", "imputation", "stability")}
    assert list(tables["panel"]["gene"]) == report["panel"]
    assert list(tables["panel"].columns[:3]) == ["rank", "gene", "gene_id"]
    assert len(tables["imputation"]) == 60
    assert tables["stability"]["jaccard"].mean() == pytest.approx(report["stability"]["jaccard"], abs=1e-5)

    bare = cli("select", reference, "--k", 4, "--labels", "cell_type", "--trials", 3, "--no-report", "--quiet")
    assert (bare.stdout, bare.stderr) == (result.stdout, "")
    assert list(Path().iterdir()) == [folder]


def test_a_second_run_gets_a_fresh_name_and_no_test_cells_mean_no_score(cli, reference):
    cli("select", reference, *QUICK)
    cli("select", reference, *QUICK)
    assert json.loads(Path("cells-greedy-k4-2/report.json").read_text())["imputation"] is None


def test_force_replaces_our_files_and_keeps_the_users(cli, reference):
    cli("select", reference, "--k", 2, "--trials", 1, "--out", "run")
    Path("run/notes.txt").write_text("mine")
    before = Path("run/panel.txt").read_text()
    assert "--force" in cli("select", reference, *QUICK, "--out", "run", status=1).stderr
    assert Path("run/panel.txt").read_text() == before
    assert cli("select", reference, *QUICK, "--out", "run", "--force").stdout == Path("run/panel.txt").read_text()
    assert Path("run/notes.txt").read_text() == "mine"
    assert not Path("run/imputation.tsv").exists()


def test_force_never_replaces_a_file_that_we_did_not_write(cli, reference):
    Path("mine").mkdir()
    Path("mine/panel.txt").write_text("precious")
    assert "did not write" in cli("select", reference, *QUICK, "--out", "mine", "--force", status=1).stderr
    assert Path("mine/panel.txt").read_text() == "precious"


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ("absent.h5ad --k 3", 1, "does not exist"),
        ("cut.h5ad --k 3", 1, "cut short"),
        ("infinite.h5ad --k 3", 1, "infinite values, the first for gene2 in sample cell5"),
        ("few.h5ad --k 3", 1, "12 cells"),
        ("good.h5ad --k 0", 2, "--k 0"),
        ("good.h5ad", 2, "--k"),
        ("good.h5ad --k 61", 1, "60 distinct genes"),
        ("good.h5ad --k 3 --labels celltype", 1, "Did you mean cell_type?"),
        ("good.h5ad --k 3 --batch nothing", 1, "cell_type, donor"),
        ("good.h5ad --k 3 --layer counts", 1, "not a matrix"),
        ("good.h5ad --k 3 --method greddy", 2, "Did you mean greedy?"),
        ("good.h5ad --k 3 --test-fraction 1", 2, "--test-fraction"),
        ("good.h5ad --k 3 --test-fraction nan", 2, "--test-fraction"),
        ("good.h5ad --k 3 --label-weight 1", 2, "needs --labels"),
        ("good.h5ad --k 3 --labels donor --label-weight 1 --method variance", 2, "cannot use labels"),
        ("good.h5ad --k 3 --set shortlist=0", 2, "--set forward-rae.shortlist 0"),
        ("good.h5ad --k 3 --set shortlist", 2, "NAME=VALUE"),
        ("good.h5ad --k 3 --set shortlst=2", 2, "Did you mean shortlist?"),
        ("good.h5ad --k 3 --set rsr.c=2", 2, "not being run"),
        ("good.h5ad --k 3 --method u-tsfs --set teacher=umap", 2, "isomap"),
        ("good.h5ad --k 3 --out good.h5ad --force", 1, "is a file"),
        ("good.h5ad --k 3 --out good.h5ad/run", 1, "cannot write"),
    ],
)
def test_bad_input_is_refused_before_the_search(cli, monkeypatch, arguments, status, said):
    adata = planted_counts(cells=100)
    adata.write_h5ad("good.h5ad")
    adata[:12].copy().write_h5ad("few.h5ad")
    adata.X = adata.X.toarray()
    adata.X[5, 2] = np.inf
    adata.write_h5ad("infinite.h5ad")
    Path("cut.h5ad").write_bytes(Path("good.h5ad").read_bytes()[:9000])
    files = set(Path().iterdir())
    monkeypatch.setattr(ForwardRae, "select", lambda *arguments: pytest.fail("the long work started"))
    result = cli("select", *arguments.split(), status=status)
    assert said in result.stderr
    assert not result.stdout
    assert set(Path().iterdir()) == files


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_an_error(cli, reference):
    assert "--device cuda cannot be used" in cli("select", reference, "--k", 3, "--device", "cuda", status=1).stderr


@pytest.mark.parametrize(("failure", "status"), [(KeyboardInterrupt(), 130), (OSError(28, "No space left"), 1)])
@pytest.mark.parametrize("out", ["earlier", "new"])
def test_a_failure_while_writing_leaves_no_half_run(cli, reference, monkeypatch, failure, status, out):
    cli("select", reference, *QUICK, "--out", "earlier")
    before = {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}
    write = Path.write_bytes

    def fail_on_report(path, content):
        if path.name == "report.json":
            raise failure
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", fail_on_report)
    cli("select", reference, *QUICK, "--seed", 1, "--out", out, "--force", status=status)
    assert {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")} == before


def test_names_stay_text_in_tables_and_exact_on_stdout(cli):
    adata = planted_counts(genes=12)
    adata.var_names = [f"=[bold]{j}é" for j in range(12)]
    adata.write_h5ad("odd.h5ad")
    result = cli("select", "odd.h5ad", *QUICK, "--out", "run")
    first = result.stdout.splitlines()[0]
    assert first in adata.var_names
    assert first in result.stderr
    assert f"\t'{first}\t" in Path("run/panel.tsv").read_text()


def start(*arguments, **streams):
    return subprocess.Popen([sys.executable, "-m", "genepanel", *map(str, arguments)], **streams)


def test_progress_shows_on_a_terminal_and_ctrl_c_leaves_nothing(reference):
    screen, terminal = os.openpty()
    arguments = ("select", reference, "--k", 4, "--trials", 1000, "--split-by", "none", "--threads", 2, "--out", "run")
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job would inherit deafness to it
    with start(*arguments, stderr=terminal, env=os.environ | {"TERM": "xterm"}, preexec_fn=heed) as process:
        os.close(terminal)
        shown = b""
        while b"Running trials" not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    os.close(screen)
    assert not list(Path().iterdir())


def test_a_closed_pipe_ends_quietly_and_keeps_the_run(reference):
    reader, writer = os.pipe()
    os.close(reader)
    with start("select", reference, *QUICK, "-q", "--out", "run", stdout=writer, stderr=subprocess.PIPE) as process:
        os.close(writer)
        assert (process.stderr.read(), process.wait()) == (b"", 0)
    assert Path("run/panel.txt").exists()


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "genepanel", "select", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"torch", "numpy", "pandas", "anndata", "scanpy", "sklearn", "h5py", "matplotlib"}


def test_the_example_runs_the_main_job(cli):
    path = cli("example").stdout.strip()
    panel = cli("select", path, "--k", 10, "--labels", "lineage", "--trials", 1, "--out", "run").stdout.split()
    assert {"CD3D", "CD79A", "GNLY"} <= set(panel)
    report = json.loads(Path("run/report.json").read_text())
    assert report["classification"]["accuracy"] > report["baselines"][1]["classification"]["accuracy"] + 0.1
    cli("example", status=1)
    cli("example", "--force")


def test_a_real_array_with_batches(cli, shared):
    cli("select", shared / "data/bulk_bladderbatch.h5ad", "--k", 10, "--batch", "batch", "--out", "run")
    report = json.loads(Path("run/report.json").read_text())
    assert report["input"]["values"] == "log"
    assert report["imputation"]["loss"] < 0.9


@pytest.mark.parametrize("width", [80, 120])
def test_the_summary_has_at_most_20_lines(cli, reference, monkeypatch, width):
    monkeypatch.setattr("genepanel.cli.console.PIPE_WIDTH", width)
    limits = ("--budget", 200, "--min-markers", 2, "--max-mean", 50, "--exclude-pattern", "gene5*")
    said = cli("select", reference, "--k", 10, "--labels", "cell_type", *limits, "--out", "run").stderr
    assert len([line for line in said.splitlines() if not line.startswith("warning:")]) <= 20
    for phrase in (
        "300 cells",
        "Probably yes",
        "Imputation loss",
        "Types at risk",
        "Jaccard",
        "Rand",
        "genepanel export",
    ):
        assert phrase in " ".join(said.split())


def test_help_starts_with_the_main_options(cli):
    assert re.findall(r"--[a-z]+", cli("select", "--help").stdout.partition("Options")[2])[:2] == ["--k", "--labels"]
