import json
import re
import shutil
from pathlib import Path

import pytest
from planted import planted_counts

OPTIONS = ("--labels", "cell_type", "--seed", 3, "--batch", "donor")


@pytest.fixture(scope="module")
def run(cli, reference, tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate") / "run"
    cli("select", reference, "--k", 3, "--trials", 1, *OPTIONS, "--out", folder)
    return folder


def panels(result):
    return json.loads(result.stdout)["panels"]


def test_a_run_and_its_panel_file_get_the_scores_that_select_gave(cli, reference, run):
    stored = json.loads((run / "report.json").read_text())
    from_list = cli("evaluate", reference, "--panel", run / "panel.tsv", *OPTIONS, "--json")
    for result in (cli("evaluate", run, "--json"), from_list):
        assert panels(result)[0]["imputation"]["loss"] == pytest.approx(stored["imputation"]["loss"], abs=1e-4)
        assert panels(result)[0]["classification"]["accuracy"] == stored["classification"]["accuracy"]


def test_lists_side_by_side_from_a_file_and_a_pipe(cli, reference):
    Path("noise.txt").write_text("gene40\ngene41\n")
    arguments = ("evaluate", reference, "--panel", "-", "--panel", "noise.txt", "--labels", "cell_type")
    markers, noise = panels(cli(*arguments, "--json", stdin="gene0\ngene3\ngene6\n"))
    assert (markers["name"], noise["name"]) == ("stdin", "noise.txt")
    assert markers["classification"]["accuracy"] > 0.95 > 0.5 > noise["classification"]["accuracy"]
    assert markers["imputation"]["loss"] < noise["imputation"]["loss"]
    said = cli(*arguments, stdin="gene0\ngene3\ngene6\n")
    assert "noise.txt may have seen these cells" in " ".join(said.stdout.split())
    assert re.search(r"1 +stdin .* best\s+2 +noise.txt .* clearly worse", said.stdout)
    assert "noise.txt is no better than random" in said.stderr
    assert "stdin is no better" not in said.stderr


def test_unknown_genes(cli, reference):
    arguments = ("evaluate", reference, "--panel", "-")
    assert "gen3 (did you mean gene3" in cli(*arguments, stdin="gene0\ngen3\n", status=1).stderr
    result = cli(*arguments, "--ignore-missing", stdin="gene0\ngen3\n")
    assert "warning: Left out 1" in result.stderr
    assert ["stdin", "1"] in [line.split()[:2] for line in result.stdout.splitlines()]


def test_a_run_refuses_other_data_another_split_and_a_newer_format(cli, run):
    planted_counts(seed=9).write_h5ad("other.h5ad")
    assert "is not the data" in cli("evaluate", run, "--data", "other.h5ad", status=1).stderr
    assert "--seed cannot change" in cli("evaluate", run, "--seed", 0, status=2).stderr
    shutil.copytree(run, "newer")
    report = json.loads((run / "report.json").read_text())
    Path("newer/report.json").write_text(json.dumps(report | {"schema_version": 99}))
    assert "newer genepanel" in cli("evaluate", "newer", status=1).stderr


def test_evaluate_needs_a_panel_and_test_cells(cli, reference, run):
    assert "--panel" in cli("evaluate", reference, status=2).stderr
    assert "no test cells" in cli("evaluate", reference, "--panel", run, "--test-fraction", 0, status=1).stderr
