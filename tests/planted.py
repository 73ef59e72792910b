"""Data whose right answer is known, and short ways into the core."""

import warnings
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import torch
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score

import genepanel
from genepanel.assay.settings import OTHER_PLATFORM
from genepanel.data.design import Design
from genepanel.data.expression import Expression
from genepanel.data.folds import TEST
from genepanel.data.profiles import Profiles
from genepanel.data.sample import read_sample
from genepanel.data.split import Cells, preprocess
from genepanel.messages import Messages
from genepanel.options import DataOptions
from genepanel.readers.load import load_reference
from genepanel.selection.problem import Problem


def annotated(values, genes=None, **columns):
    cells, width = values.shape
    return anndata.AnnData(
        values.astype(np.float32),
        obs=pd.DataFrame(columns, index=[f"cell{i}" for i in range(cells)]),
        var=pd.DataFrame(index=genes if genes is not None else [f"gene{j}" for j in range(width)]),
    )


def planted_counts(cells=300, genes=60, types=4, seed=0, donors=6):
    """Genes 3t, 3t + 1 and 3t + 2 mark type t. The rest are noise."""
    random = np.random.default_rng(seed)
    kind = np.arange(cells) % types
    rates = np.tile(random.uniform(1, 4, genes), (cells, 1))
    for t in range(types):
        rates[:, 3 * t : 3 * t + 3] = np.where(kind == t, 20, 0.2)[:, None]
    counts = random.poisson(rates * random.uniform(0.7, 1.4, (cells, 1)))
    columns = {"donor": [f"donor {d}" for d in random.integers(donors, size=cells)]} if donors else {}
    return annotated(sparse.csr_matrix(counts), cell_type=[f"type {t}" for t in kind], **columns)


def noise_with_labels(cells=120, seed=0):
    """So many genes that some fit the random labels by chance."""
    random = np.random.default_rng(seed)
    return annotated(random.poisson(6, (cells, 400)), kind=random.permutation(cells) % 2)


def factor_model(cells=200, genes=30, factors=5, noise=0.3, seed=0):
    random = np.random.default_rng(seed)
    values = random.normal(size=(cells, factors)) @ random.normal(size=(factors, genes))
    return values + noise * random.normal(size=values.shape)


def split_of(adata, messages=None, **options):
    """One split, by cell unless asked otherwise."""
    options, messages = DataOptions(**{"test_fraction": 0.2, "split_by": "none"} | options), messages or Messages()
    sample = read_sample(load_reference(adata, options, messages), options, messages)
    return preprocess(sample, sample.parts == TEST, options, messages)


def profiles_of(adata):
    split = split_of(adata, labels="cell_type", test_fraction=None)
    return Profiles(split, split.train)


def dense(expression):
    return expression.columns(np.arange(expression.shape[1]))


def problem_of(values, device="cpu"):
    """Every row a training cell and a validation cell, and every column a candidate."""
    expression, genes = Expression.of(sparse.csr_matrix(values.astype(np.float32))), values.shape[1]
    cells = Cells(expression, expression, None, Design(), None, np.ones(len(values)))
    return Problem(cells, np.arange(genes), np.ones(genes), torch.device(device), 0, OTHER_PLATFORM, validation=cells)


def choose(selector, values, k, seed=0):
    return selector.select(problem_of(values), k, seed, lambda share: None).genes


def select(data, report=False, **options):
    with warnings.catch_warnings(action="ignore", category=genepanel.GenepanelWarning):
        return genepanel.select(data, report=report, **{"trials": 1, "device": "cpu", "threads": 1} | options)


def evaluate(*arguments, **options):
    with warnings.catch_warnings(action="ignore", category=genepanel.GenepanelWarning):
        return genepanel.evaluate(*arguments, **{"device": "cpu", "threads": 1} | options)


def balanced_model(reference, fresh, genes):
    """What scikit-learn scores on fresh cells, from counts thinned to half."""
    random = np.random.default_rng(0)
    seen, unseen = (np.log1p(random.binomial(x[:, genes].to_df().astype(int), 0.5)) for x in (reference, fresh))
    model = LogisticRegression(class_weight="balanced").fit(seen, reference.obs["cell_type"])
    return balanced_accuracy_score(fresh.obs["cell_type"], model.predict(unseen))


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
