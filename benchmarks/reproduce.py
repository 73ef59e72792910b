"""Rerun both papers' experiments on the data that we have, and print the tables of docs/reproduction.md.

Every plot lands in --out. A finished comparison there is reused, and an interrupted one resumes.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean, pstdev

import numpy as np
import pandas as pd
from harness import SHARED, genepanel, print_table, train_file
from sklearn.datasets import load_breast_cancer
from synthetic import synth1, synth2

ELM_METHODS = ("u-fs-elm", "rsr", "aefs", "u-tsfs")
RAES = ("bernoulli-rae", "gaussian-rae")
BASELINES = ("laplacian", "mcfs", "udfs", "pfs", "aefs", "variance", "leverage", "jolliffe", "greedy")
SIZES = (5, 10, 30)


def compare(out: Path, data: Path, *options: object) -> dict:
    if not out.exists():
        genepanel("compare", data, *options, "--keep-abundant", "--threads", 1, "--out", out)
    return json.loads((out / "report.json").read_text())


def elm_tables() -> dict[str, tuple[pd.DataFrame, int, list[str]]]:
    """Each table with the length of ranking to draw, and settings. The synthetic ones take Table 1's."""
    ansur = pd.read_csv(SHARED / "data/ansur2.csv")
    crime = pd.read_csv(SHARED / "data/communities_crime.csv").iloc[:, 5:-1].dropna(axis=1)
    return {
        "synth1": (synth1(), 15, ["u-fs-elm.c=1000", "u-fs-elm.ridge=1", "rsr.c=100"]),
        "synth2": (synth2(), 15, ["u-fs-elm.c=1000", "u-fs-elm.ridge=0.1", "rsr.c=100"]),
        "breast cancer": (load_breast_cancer(as_frame=True).data, 28, ["cross_validate=true"]),
        "ANSUR II": (ansur[ansur["Gender"] == "Female"].select_dtypes("number"), 37, []),
        "crime": (crime, 37, []),
        "MNIST": (pd.read_csv(SHARED / "data/mnist_1000.csv").drop(columns="digit") / 255, 100, []),
    }


def elm_paper(out: Path) -> None:
    for name, (table, k, settings) in elm_tables().items():
        path = out / f"{name}.csv"
        table.to_csv(path, index=False)
        options = ["--k", k, "--method", ",".join(ELM_METHODS), "--values", "scaled", "--genes-in", "columns"]
        options += ["--test-fraction", 0.33, "--trials", 1, "--random-panels", 2, "--experiment", "error-curve"]
        options += [f"--set={setting}" for setting in settings] + ["--scale"] * (name != "MNIST")
        report = compare(out / name, path, *options)
        curves = report["experiments"]["error_curves"]
        rows = [[method, *(f"{e:.3g}" for e in curve.values())] for method, curve in curves.items()]
        print_table([f"{name} ({table.shape[1]} variables): MSE by size", *curves["u-fs-elm"]], rows)
        for result in report["results"]:
            ranking = " ".join(result["panel"]) if name.startswith("synth") else ""
            print(f"- {result['name']}: {ranking} {' '.join(result['notes'])}")
        print()
    for c in (1, 10, 100, 1000):  # Table 4: 200 images, and λ = 0.01
        options = ["--values", "scaled", "--k", 10, "--method", "u-fs-elm", "--trials", 1, "--test-fraction", 0.77]
        options.append("--keep-abundant")
        run = out / f"MNIST C {c}"
        if not run.exists():
            genepanel("select", out / "MNIST.csv", *options, f"--set=c={c}", "--set=ridge=0.01", "--out", run)
        print("- MNIST:", *json.loads((run / "report.json").read_text())["notes"])
    print()


def rae_paper(out: Path) -> None:
    sets = {
        "zeisel": (train_file("zeisel"), "--labels", "cell_type"),
        "motor_cortex": (train_file("motor_cortex"), "--labels", "cell_type"),
        "bulk_flu_blood": (SHARED / "data/bulk_flu_blood.h5ad", "--labels", "condition", "--split-by", "subject"),
    }
    for name, data in sets.items():
        sizes, methods = ",".join(map(str, SIZES)), ",".join(RAES + BASELINES)
        common = ("--test-fraction", 0.2, "--random-panels", 5, "--experiment")
        main = compare(out / name, *data, "--k", sizes, "--method", methods, *common, "simulated,linear-models")
        trials = compare(
            out / f"{name} trials", *data, "--k", 10, "--method", ",".join(RAES), *common, "elimination,spread"
        )
        describe_scores(name, main)
        describe_tasks(main)
        rows = [
            [r["name"], r["imputation"]["loss"], f"{pstdev(r['trial_losses']):.4f}", r["jaccard"], r["adjusted_rand"]]
            for r in trials["results"]
        ]
        print_table([f"{name}, k = 10", "loss", "deviation over trials", "Jaccard", "adjusted Rand"], rows)


def describe_scores(name: str, report: dict) -> None:
    scored: dict[str, list[dict]] = {}
    for result in report["results"]:
        scored.setdefault(result["name"], []).append(result)
    rows = [
        [method, *(r["imputation"]["loss"] for r in results), *(r["classification"]["accuracy"] for r in results)]
        for method, results in scored.items()
    ]
    at_ten = np.corrcoef([row[2] for row in rows], [row[5] for row in rows])[0, 1]
    by_size = [[panel for panel in report["random_panels"] if len(panel["panel"]) == k] for k in SIZES]
    figures = ("imputation", "loss"), ("classification", "accuracy")
    rows.append(["random", *(fmean(p[part][score] for p in panels) for part, score in figures for panels in by_size)])
    print_table([name, *(f"{score} {k}" for _, score in figures for k in SIZES)], rows)
    print(f"Correlation of accuracy with loss at k = 10: {at_ten:.2f}\n")


def describe_tasks(report: dict) -> None:
    errors, linear = report["experiments"]["task_errors"], report["experiments"]["linear_model_errors"]
    rows = []
    for rae in RAES:
        against = [BASELINES, ["greedy"]]
        wins = [
            fmean(np.less(task[rae], task[m]).mean() for m in rivals) for rivals in against for task in errors.values()
        ]
        rows.append(
            [
                rae,
                *wins,
                np.less(errors["linear"][rae], linear[rae]).mean(),
                np.less(linear[rae], linear["greedy"]).mean(),
            ]
        )
    header = [f"{kind}, over {rivals}" for rivals in ("baselines", "greedy") for kind in errors]
    print_table(["tasks won, k = 10", *header, "network over line", "over greedy, both with a line"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("build/reproduction"))
    parser.add_argument("--only", choices=["elm", "rae"])
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for paper, run in (("elm", elm_paper), ("rae", rae_paper)):
        if arguments.only in (None, paper):
            run(arguments.out)
