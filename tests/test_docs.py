"""The commands in the docs, and the examples, run as written."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from planted import listed, planted_counts

ROOT = Path(__file__).resolve().parents[1]


def run(*command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(command, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md", "docs/recipes.md"])
def test_the_commands_of_a_page(cli, page):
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
    blocks = re.findall(r"```(sh|python)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    for language, code in blocks:
        if language == "python":
            run(sys.executable, "-c", code)
            continue
        for line in code.replace("\\\n", "").splitlines():
            # A new process takes seconds to start, so only what needs a shell gets one.
            if re.search(r"[|<>$]|--scheduler", line.partition(" # ")[0]):
                run("bash", "-euo", "pipefail", "-c", line)
            else:
                cli(*shlex.split(line, comments=True)[1:])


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


def test_the_walkthrough():
    assert int(re.search(r"(\d+)% of new cells", run(sys.executable, ROOT / "examples/walkthrough.py"))[1]) > 55


def test_the_slurm_script_has_valid_syntax():
    assert run("bash", "-n", ROOT / "examples/select.sbatch") == ""
