"""The CPU time of every command on one thread, through the command line and through Python.

The code was profiled on neither input. Python's times leave out the imports, which a program pays only once.
"""

import argparse
import os
import tempfile
import time
import warnings
from pathlib import Path
from typing import Any

import anndata
import numpy as np
from harness import SHARED, print_table
from harness import genepanel as run_genepanel
from taxonomy import Taxonomy

import genepanel
from genepanel.compute import limited_to

Call = tuple[str, list[Any], dict[str, Any]]
"""A command, its arguments and its options."""


def write_transcripts(path: Path, genes: list[str]) -> None:
    """Random sequences of 2,000 bases."""
    bases = np.frombuffer(b"ACGT", np.uint8)[np.random.default_rng(0).integers(4, size=(len(genes), 2000))]
    with path.open("wb") as file:
        for number, (gene, own) in enumerate(zip(genes, bases, strict=True)):
            file.write(b">T%d gene_symbol:%s\n%s\n" % (number, gene.encode(), own.tobytes()))


def inputs(size: str, folder: Path) -> tuple[Path, dict[str, Any], list[str]]:
    """The reference, the options of select, and the panel. The run, the tissue and the transcripts go in the folder."""
    taxonomy = Taxonomy([12, 60, 200], 25_000, seed=7)
    if size == "small":
        reference, options = SHARED / "data/pdac_indrop.h5ad", {"k": 30, "labels": "cell_type"}
    else:
        reference, options = taxonomy.write(folder / "cells.h5ad", 100_000, seed=7), {"k": 300, "labels": "cluster"}
    panel = genepanel.select(reference, **options, out=folder / "run").panel
    tissue = anndata.read_h5ad(reference)[:, panel].copy() if size == "small" else taxonomy.tissue(panel, 200_000)
    tissue.write_h5ad(folder / "tissue.h5ad")
    tissue[:20_000].copy().write_h5ad(folder / "section.h5ad")
    write_transcripts(folder / "transcripts.fa", list(anndata.read_h5ad(reference, backed="r").var_names))
    return reference, options, panel


def calls(size: str, folder: Path) -> dict[str, Call]:
    (reference, options, panel), run = inputs(size, folder), folder / "run"
    return {
        "`inspect`": ("inspect", [reference], {}),
        "`select --no-report`": ("select", [reference], options | {"report": False}),
        "`select`": ("select", [reference], options | {"out": "out"}),
        "`evaluate`": ("evaluate", [run], {}),
        "`explain`, one gene": ("explain", [run, panel[0]], {}),
        "`revise`, dropping one gene": ("revise", [run], {"drop": panel[0], "out": "out"}),
        "`replace`, one gene": ("replace", [run, panel[0]], {"out": "out"}),
        "`compare`, two methods": ("compare", [reference], options | {"method": "forward-rae,markers", "out": "out"}),
        "`export`, a codebook": ("export", [run], {"format": "merlin"}),
        "`probes`": ("probes", [run], {"transcripts": folder / "transcripts.fa", "chemistry": "smfish", "out": "out"}),
        "`annotate`": ("annotate", [run, folder / "tissue.h5ad"], {"out": "out"}),
        "`impute`": ("impute", [run, folder / "section.h5ad"], {"out": "out.h5ad"}),
        "`example`": ("example", [], {"out": "out"}),
        "`methods`": ("methods", [], {}),
    }


def through_shell(command: str, arguments: list[Any], options: dict[str, Any]) -> float:
    flags = [[f"--no-{name}"] if value is False else [f"--{name}", value] for name, value in options.items()]
    return run_genepanel(command, *arguments, *(part for flag in flags for part in flag)).cpu_seconds


def through_python(command: str, arguments: list[Any], options: dict[str, Any]) -> float:
    function, start = getattr(genepanel, command), time.process_time()
    function(*arguments, **options)
    return time.process_time() - start


def seconds(size: str) -> dict[str, list[str]]:
    found = {}
    with tempfile.TemporaryDirectory() as folder:
        for name, call in calls(size, Path(folder)).items():
            for way in (through_shell, through_python):
                with tempfile.TemporaryDirectory() as scratch:  # so that no output or index is left from before
                    os.chdir(scratch)
                    os.environ["GENEPANEL_CACHE"] = str(Path(scratch, "cache"))
                    found.setdefault(name, []).append(f"{way(*call):.1f}")
                    os.chdir(folder)
        os.chdir(tempfile.gettempdir())
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["small", "large"], default=["small", "large"])
    sizes = parser.parse_args().only
    warnings.simplefilter("ignore", genepanel.GenepanelWarning)
    with limited_to(1):
        columns = [seconds(size) for size in sizes]
    header = [f"{size}: {way}" for size in sizes for way in ("command line", "Python")]
    print_table(["CPU s", *header], [[name, *(one for own in columns for one in own[name])] for name in columns[0]])
