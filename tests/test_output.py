"""No command loses a file or a result by accident."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import anndata
import pytest
from planted import listed, planted_counts

import genepanel

QUICK = ("--trials", 1, "--method", "variance")
COMMANDS = {
    "select": ("select", "cells.h5ad", "--k", 5, *QUICK),
    "replace": ("replace", "ordered", "gene0"),
    "evaluate": ("evaluate", "ordered"),
    "compare": ("compare", "cells.h5ad", "--k", 3, *QUICK, "--random-panels", 2),
    "annotate": ("annotate", "ordered", "cells.h5ad"),
}


@pytest.fixture(scope="module")
def results(tmp_path_factory, cli):
    """A folder that holds the results of each command, under its name."""
    folder = tmp_path_factory.mktemp("results")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        planted_counts().write_h5ad("cells.h5ad")
        markers = listed("markers.txt", [f"gene{j}" for j in range(0, 12, 2)])
        options = "--k", 7, "--include", markers, "--labels", "cell_type", *QUICK
        cli("select", "cells.h5ad", *options, "--out", "ordered")
        for name, arguments in COMMANDS.items():
            cli(*arguments, "--out", name)
    return folder


@pytest.fixture
def here(results):
    shutil.copytree(results, ".", dirs_exist_ok=True)


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def refused(cli, *arguments):
    before = contents()
    result = cli(*arguments, "--force", status=1)
    assert contents() == before
    assert not result.stdout
    return result.stderr


def start(*arguments, **options):
    return subprocess.Popen([sys.executable, "-m", "genepanel", *map(str, arguments)], **options)


@pytest.mark.usefixtures("here")
class TestForce:
    @pytest.mark.parametrize("name", COMMANDS)
    def test_it_replaces_only_unchanged_results_of_the_same_command(self, cli, name):
        for other in set(COMMANDS) - {name}:
            assert "another command" in refused(cli, *COMMANDS[name], "--out", other)
        Path(name, "notes.txt").write_text("mine")
        cli(*COMMANDS[name], "--out", name, "--force")
        assert Path(name, "notes.txt").read_text() == "mine"
        for file in set(json.loads(Path(name, "report.json").read_text())["files"]) - {"genepanel-manifest.json"}:
            original = Path(name, file).read_bytes()
            Path(name, file).write_bytes(original + b"\n")
            assert f"{file}, which changed" in refused(cli, *COMMANDS[name], "--out", name)
            Path(name, file).write_bytes(original)

    @pytest.mark.parametrize(
        "arguments",
        [
            ("replace", "replace", "gene2", "--out", "replace"),
            ("replace", "ordered", "gene2", "--out", "link"),
            ("evaluate", "evaluate", "--out", "evaluate"),
            ("evaluate", "cells.h5ad", "--panel", "evaluate/panel.tsv", "--out", "evaluate"),
            (*COMMANDS["select"], "--include", "select/panel.txt", "--out", "select"),
            (*COMMANDS["select"], "--exclude", "select", "--out", "select"),
            (*COMMANDS["select"], "--exclude", "select/panel.tsv:gene", "--out", "select"),
            (*COMMANDS["compare"], "--metadata", "compare/results.tsv", "--out", "compare"),
            ("annotate", "ordered", "annotate/cells.h5ad", "--out", "annotate"),
        ],
    )
    def test_it_never_replaces_an_input(self, cli, arguments):
        Path("link").symlink_to("ordered")
        assert "an input of this command" in refused(cli, *arguments)

    def test_it_never_replaces_an_input_from_python(self):
        run = genepanel.select("cells.h5ad", 4, method="variance", trials=1, out="mine")
        with pytest.raises(genepanel.GenepanelError, match="an input of this command"):
            genepanel.select("cells.h5ad", 6, include=run, out="mine", force=True)

    def test_single_files_follow_the_same_rule(self, cli):
        command = "impute", "ordered", "cells.h5ad", "--out", "ordered/imputed.h5ad"
        cli(*command)
        cli(*command, "--force")
        assert "an input" in refused(cli, "impute", "ordered", "ordered/imputed.h5ad", *command[3:])
        assert "did not write" in refused(cli, *command[:3], "--out", "annotate/cells.h5ad")
        imputed = anndata.read_h5ad(command[-1])
        imputed.obs["mine"] = 1
        imputed.write_h5ad(command[-1])
        assert "which changed" in refused(cli, *command)

    def test_a_folder_without_a_manifest_is_judged_by_the_age_of_its_files(self, cli):
        shutil.copytree(Path(__file__).with_name("stored") / "v2/unlabelled", "old")
        for path in Path("old").iterdir():
            os.utime(path, (1e9, 1e9))
        shutil.copytree("old", "edited")
        Path("edited/panel.tsv").write_text("with my notes")
        assert "panel.tsv, which changed" in refused(cli, *COMMANDS["select"], "--out", "edited")
        shutil.copytree("old", "copied")
        Path("copied/panel.txt").write_text("CD3E\n")
        os.utime("copied/panel.txt", (1e9, 1e9))
        assert "panel.txt, which changed" in refused(cli, *COMMANDS["select"], "--out", "copied")
        cli(*COMMANDS["select"], "--out", "old", "--force")


@pytest.mark.usefixtures("here")
class TestProcess:
    def test_the_result_is_whole_when_nobody_reads_the_messages(self, cli):
        reader, writer = os.pipe()
        os.close(reader)
        with start("export", "ordered", "--format", "merlin", stdout=subprocess.PIPE, stderr=writer) as process:
            os.close(writer)
            assert process.stdout.read().decode() == cli("export", "ordered", "--format", "merlin").stdout
        assert process.returncode == 0

    @pytest.mark.parametrize("unbuffered", ["", "1"])
    def test_a_result_that_does_not_fit_is_an_error(self, unbuffered):
        limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (100, 100))
        options = {"stderr": subprocess.PIPE, "preexec_fn": limit, "env": os.environ | {"PYTHONUNBUFFERED": unbuffered}}
        with Path("book.csv").open("w") as book:
            process = start("export", "ordered", "--format", "merlin", "-q", stdout=book, **options)
        assert process.communicate()[1] == b"error: cannot write the result to stdout: File too large.\n"
        assert process.returncode == 1

    @pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGINT, 130)])
    def test_a_signal_while_an_h5ad_is_written_leaves_nothing(self, number, status):
        planted_counts(cells=200_000).write_h5ad("large.h5ad")
        before = set(Path().iterdir())
        heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job would inherit deafness to it
        arguments = "impute", "ordered", "large.h5ad", "--no-correct-efficiency", "--out", "imputed.h5ad"
        with start(*arguments, stderr=subprocess.PIPE, preexec_fn=heed) as process:
            while process.poll() is None and not any(Path().glob(".genepanel-*/imputed.h5ad")):
                time.sleep(0.002)
            process.send_signal(number)
            assert len(process.stderr.read().splitlines()) == 1
        assert process.returncode == status
        assert set(Path().iterdir()) == before

    def test_a_signal_stops_a_local_cluster_and_leaves_no_scratch_files(self):
        pytest.importorskip("distributed")
        (scratch := Path("scratch").absolute()).mkdir()
        arguments = "select", "cells.h5ad", "--k", 4, "--trials", 50, "--scheduler", "local", "--out", "spread"
        with start(*arguments, stderr=subprocess.PIPE, env=os.environ | {"TMPDIR": str(scratch)}) as process:
            while process.poll() is None and not any(scratch.rglob("worker-*")):
                time.sleep(0.05)
            process.terminate()
            assert process.stderr.read() == b"error: terminated.\n"
        assert process.returncode == 143
        assert not [path for path in scratch.rglob("*") if path.is_file()]

    def test_a_full_disk_is_one_clear_error_wherever_it_strikes(self):
        """Writes fail at a limit on the size of a file, as they do on a full disk."""
        script = """
import resource, sys, warnings, genepanel
warnings.simplefilter("ignore")
for size in (0, 500, 3000, 10_000, 30_000, 60_000, 100_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, -1))
    for command, out in ((genepanel.impute, "full.h5ad"), (genepanel.annotate, "full")):
        try:
            command("ordered", "cells.h5ad", out=out)
        except genepanel.GenepanelError as error:
            print(str(error).replace(".h5ad", ""))
"""
        before = set(Path().iterdir())
        result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
        assert result.stdout.splitlines() == ["cannot write to full: File too large. Choose another --out."] * 14
        assert not result.stderr
        assert set(Path().iterdir()) == before


def test_what_a_compiled_library_prints_stays_out_of_the_result():
    program = (
        "import os, sys, genepanel; from genepanel.cli.app import main; "
        "genepanel.export = lambda *_, **__: os.write(1, b'solver log') and 'GENE\\n'; "
        "sys.argv = ['genepanel', 'export', 'panel.txt']; main()"
    )
    assert subprocess.run([sys.executable, "-c", program], capture_output=True).stdout == b"GENE\n"
