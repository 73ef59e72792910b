"""The commands in the docs, and the examples, run as written."""

import os
import re
import runpy
import shlex
import subprocess
import sys
import warnings
from itertools import pairwise
from pathlib import Path

import anndata
import numpy as np
import pytest
from planted import listed, planted_counts

ROOT = Path(__file__).resolve().parents[1]


def run(*command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("pages", ["README", "docs/guide docs/scores", "docs/recipes", "docs/pipelines"])
def test_the_commands_of_a_page(cli, pages):
    adata = planted_counts(cells=200, genes=40)
    adata.obs["cell_type"] = adata.obs["cell_type"].replace({"type 0": "B cell", "type 1": "CD8 T", "type 2": "Treg"})
    adata.obs["subclass"] = np.where(adata.obs["cell_type"].isin(["CD8 T", "Treg"]), "T", "other")
    adata.obs["condition"] = np.arange(200) // 4 % 2
    adata.to_df().apply(np.log1p).T.to_csv("array.tsv", sep="\t")
    adata.obs[["condition", "donor"]].rename(columns={"donor": "subject"}).to_csv("samples.csv")
    adata.write_h5ad("reference.h5ad")
    planted_counts(cells=200, genes=40, seed=1).to_df().to_csv("measured.csv")
    listed("markers.txt", ["gene0", "gene3"])
    listed("pathway.txt", ["gene7", "gene20"])
    listed("pathways.gmt", ["a\tx\tgene30\tgene31\tgene32"])
    for name, genes in {"immune": [0, 3], "tumour": [0, 3, 6, 9], "multi-tissue": [20, 21]}.items():
        listed(f"{name}.txt", [f"gene{gene}" for gene in genes])
    text = "".join((ROOT / f"{page}.md").read_text() for page in pages.split())
    blocks = re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
    assert blocks
    for language, code in blocks:
        if language == "python":
            with warnings.catch_warnings(action="ignore"):
                exec(code, names := {})
            assert set(names["result"].panel) == set(names["adata"].var.query("in_panel").index)
            continue
        for line in code.replace("\\\n", "").splitlines():
            line = re.sub(r'"\$\((.*?)\)"', lambda inner: run("bash", "-c", inner[1]).strip(), line)
            command, _, target = line.partition(" # ")[0].partition(" > ")
            words = shlex.split(command)[1:]
            quicker = ["--trials", "2"] * (words[0] == "select" and "--trials" not in words and pages != "README")
            # Dask's workers need a main program that they can import.
            printed = run("genepanel", *words) if "--scheduler" in words else cli(*words, *quicker).stdout
            check_output(words, printed, adata)
            if target:
                Path(target.strip()).write_text(printed)
    if pages == "docs/recipes":
        rows = zip(*(Path(name).read_text().splitlines() for name in ("ordered.csv", "revised.csv")), strict=True)
        changed = [(old.split(","), new.split(",")) for old, new in rows if old != new]
        assert [(old[0][:5], new[0][:6]) for old, new in changed] == [("gene0", "Blank-"), ("Blank", "gene38")]
        assert all(old[2:] == new[2:] for old, new in changed)


def check_output(words, printed, adata):
    """Genes 3t, 3t + 1 and 3t + 2 mark type t, and the rest are noise."""
    command, options = words[0], dict(pairwise(words))
    if command in ("select", "replace"):
        panel = printed.split()
        marked = {int(gene[4:]) // 3 for gene in panel}
        assert options.get("--k", "auto") in ("auto", str(len(set(panel))))
        assert marked >= ({1, 2} if "--target-type" in words else {0, 1, 2, 3} if "--labels" in words else set())
        assert "--include" not in words or panel[:2] == ["gene0", "gene3"]
        assert command == "select" or words[2] not in panel
        assert "--out" not in words or Path(options["--out"], "panel.txt").read_text() == printed
    elif command == "revise":
        assert options["--add"] in printed.split()
        assert options["--drop"] not in printed.split()
    elif command == "explain":
        assert re.search("gene20: .*gene3: included", printed, re.DOTALL)
    elif "tumour.txt" in words:
        assert re.findall(r"^\d +(\S+)", printed, re.MULTILINE) == ["tumour.txt", "immune.txt", "multi-tissue.txt"]
    elif command == "export":
        assert set(re.findall(r"gene\d+", printed)) == set(Path(words[1], "panel.txt").read_text().split())
    elif command in ("annotate", "impute"):
        cells = anndata.read_h5ad(Path(printed.strip(), "cells.h5ad" * (command == "annotate")))
        assert (cells.obs["predicted_label"].to_numpy(str) == adata.obs["cell_type"].to_numpy(str)).mean() > 0.9
    else:
        expected = {
            "inspect": r"200 cells × 40 genes",
            "evaluate": r"markers.txt +2 of 2",
            "compare": r"greedy\t10\t0\.",
        }
        assert re.search(expected[command], printed)


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text()):
            assert (page.parent / file).exists(), (page, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", (page.parent / file).read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize(
    "command",
    [
        ("bash", ROOT / "examples/codebook.sh"),
        ("snakemake", "--cores", "1", "--snakefile", ROOT / "examples/Snakefile"),
    ],
)
def test_the_pipelines_end_in_a_codebook(command):
    run(*command)
    names = [line.partition(",")[0] for line in Path("codebook.csv").read_text().splitlines()[1:]]
    assert len([name for name in names if not name.startswith("Blank")]) == 12


@pytest.mark.filterwarnings("ignore")
def test_the_walkthrough(capsys):
    runpy.run_path(ROOT / "examples/walkthrough.py")
    assert int(re.search(r"(\d+)% of new cells", capsys.readouterr().out)[1]) > 55


def test_the_slurm_script_has_valid_syntax():
    assert run("bash", "-n", ROOT / "examples/select.sbatch") == ""
