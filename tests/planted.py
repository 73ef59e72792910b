"""Data whose right answer is known, and short ways into the core."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import torch
from scipy import sparse

from genepanel.data.dataset import Cells, prepare
from genepanel.data.expression import Expression
from genepanel.feedback import Messages
from genepanel.options import DataOptions, SelectOptions
from genepanel.readers.load import load_reference
from genepanel.selection.problem import Problem
from genepanel.workflows.select import run_select


def annotated(values, genes=None, **columns):
    cells, width = values.shape
    return anndata.AnnData(
        values.astype(np.float32),
        obs=pd.DataFrame(columns, index=[f"cell{i}" for i in range(cells)]),
        var=pd.DataFrame(index=genes if genes is not None else [f"gene{j}" for j in range(width)]),
    )


def planted_counts(cells=300, genes=60, types=4, seed=0):
    """Genes 3t, 3t + 1 and 3t + 2 mark type t. The rest are noise."""
    random = np.random.default_rng(seed)
    kind = np.arange(cells) % types
    rates = np.tile(random.uniform(1, 4, genes), (cells, 1))
    for t in range(types):
        rates[:, 3 * t : 3 * t + 3] = np.where(kind == t, 20, 0.2)[:, None]
    counts = random.poisson(rates * random.uniform(0.7, 1.4, (cells, 1)))
    return annotated(
        sparse.csr_matrix(counts),
        cell_type=[f"type {t}" for t in kind],
        donor=[f"donor {d}" for d in random.integers(6, size=cells)],
    )


def factor_model(cells=200, genes=30, factors=5, noise=0.3, seed=0):
    random = np.random.default_rng(seed)
    values = random.normal(size=(cells, factors)) @ random.normal(size=(factors, genes))
    return values + noise * random.normal(size=values.shape)


def dataset_of(adata, messages=None, **options):
    options, messages = DataOptions(**options), messages or Messages()
    return prepare(load_reference(adata, options, messages), options, messages)


def dense(expression):
    return expression.columns(np.arange(expression.shape[1]))


def problem_of(values, validation=None, device="cpu"):
    """Every row a training cell and every column a candidate."""

    def cells(matrix):
        return Cells(
            Expression.of(sparse.csr_matrix(matrix.astype(np.float32))), None, None, None, np.ones(len(matrix))
        )

    held_out = cells(values if validation is None else validation)
    return Problem(cells(values), held_out, np.arange(values.shape[1]), values.var(0), 0, torch.device(device), 0)


def choose(selector, values, k, seed=0):
    return selector.select(problem_of(values), k, seed, lambda share: None).genes


def select(adata, report=False, **options):
    return run_select(adata, SelectOptions(**{"trials": 1, "device": "cpu"} | options), report)


def listed(name, genes):
    """Write a gene list in the current folder."""
    Path(name).write_text("".join(f"{gene}\n" for gene in genes))
    return name


def type_means(adata, run):
    """Types × genes, over the cells that are not test cells."""
    known = (run.split["part"] != "test").to_numpy()
    return adata.to_df()[known].groupby(adata.obs["cell_type"][known], observed=True).mean()


def peak_means(adata, run):
    return type_means(adata, run).max()
