"""What the benchmark scripts share: timed commands, the judge, and tables."""

import csv
import io
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

SHARED = Path(os.environ.get("GENEPANEL_SHARED", Path(__file__).resolve().parents[2] / "shared"))
BENCHMARK = SHARED / "benchmark"
SETS = ("motor_cortex", "pbmc3k", "pbmc_ifnb", "pbmc_sorted", "worm", "zeisel")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")


@dataclass(frozen=True)
class Run:
    output: str
    seconds: float
    cpu_seconds: float
    peak_gib: float


def timed(command: Sequence[object], one_thread: bool = True, source: Path | None = None) -> Run:
    environment = {name: value for name, value in os.environ.items() if name not in ONE_THREAD}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package is compiled once
    environment |= (ONE_THREAD if one_thread else {}) | ({"PYTHONPATH": str(source)} if source else {})
    start = time.perf_counter()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=errors, env=environment)
        output = process.stdout.read().decode()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            errors.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read().decode()}")
    peak = usage.ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)
    return Run(output, time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak)


def genepanel(*arguments: object, one_thread: bool = True, source: Path | None = None) -> Run:
    """`source` is the src folder of another version."""
    return timed([sys.executable, "-m", "genepanel", *arguments], one_thread, source)


def train_file(name: str) -> Path:
    path = BENCHMARK / "data" / f"{name}.train.h5ad"
    if not path.exists():
        sys.exit(f"{path} is missing. Set GENEPANEL_SHARED to the folder that holds benchmark/ and data/.")
    return path


def judge(name: str, panels: Sequence[str]) -> list[dict[str, float]]:
    """The independent judge's scores for panels given as text, one gene a line."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / f"{index}.txt" for index in range(len(panels))]
        for path, panel in zip(paths, panels, strict=True):
            path.write_text(panel)
        output = timed([sys.executable, BENCHMARK / "judge.py", BENCHMARK / "data" / name, *paths]).output
    rows = csv.DictReader(io.StringIO(output), delimiter="\t")
    return [{column: float(value) for column, value in row.items() if column != "panel"} for row in rows]


def reference_scores(method: str, column: str) -> dict[tuple[str, int], float]:
    """By data set and k."""
    with (BENCHMARK / "reference.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["method"] == method]
    return {(row["set"], int(row["k"])): float(row[column]) for row in rows}


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, ready for the docs."""
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row), "|")
    print(flush=True)
