"""Unsupervised teacher-student feature selection (Mirzaei et al. 2020): equations 6 and 7 of the ELM paper."""

import warnings
from itertools import islice
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from genepanel.compute import generator
from genepanel.models.networks import StackedNetwork, minibatches, squared_error
from genepanel.models.optimiser import Adam
from genepanel.runners import Tick
from genepanel.selection.methods.capped import Capped
from genepanel.selection.methods.row_sparse import best_on_validation, row_norms
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import Ranking, Selector, highest

GRID = (1e-4, 1e-3, 1e-2)
UNITS_PER_DIMENSION = 10


class UTsfs(Selector):
    labels = "on request"
    included = "regressed out"

    teacher: Literal["tsne", "pca", "isomap", "autoencoder"] = Field(
        default="tsne", description="Method that embeds the cells."
    )
    dimensions: int = Field(default=2, ge=1, le=64, description="Dimensions of the embedding.")
    c: float | None = Field(default=None, gt=0, description="C. Default: the best of 1e-4 to 1e-2 on validation.")
    steps: int = Field(default=600, ge=10, description="Training steps of the student.")
    max_cells: int = Field(default=1500, ge=10, description="Cells that the teacher embeds.")

    def needs_validation(self) -> bool:
        return self.c is None

    def select(self, problem: Problem, k: int, seed: int, tick: Tick) -> Ranking:
        data = Capped.of(problem, k, seed, self.max_cells)
        embedding = self._teach(problem.components[data.rows], seed)
        low, high = embedding.aminmax(dim=0)
        targets = (embedding - low) / (high - low).clamp_min(1e-12)
        targets = problem.with_labels(targets, problem.cells[data.rows], like=targets)
        penalties = GRID if self.c is None else (self.c,)
        inputs, units = problem.standardised[data.rows], UNITS_PER_DIMENSION * self.dimensions
        norms = row_norms(inputs, targets, units, "relu", penalties, 0, self.steps, seed, tick)
        best = best_on_validation(problem, norms, seed)
        return data.ranking(highest(norms[best], k), f"u-tsfs used C = {penalties[best]:g}.")

    def _teach(self, components: Tensor, seed: int) -> Tensor:
        cells, dimensions = len(components), min(self.dimensions, components.shape[1])
        if self.teacher == "pca" or components.shape[1] == 1:
            return components[:, :dimensions]
        if self.teacher == "autoencoder":
            return _autoencoder_codes(components / components.std(), dimensions, seed)
        from sklearn.manifold import TSNE, Isomap

        if self.teacher == "tsne":
            method = "barnes_hut" if dimensions <= 3 else "exact"
            teacher = TSNE(
                dimensions, perplexity=min(30, (cells - 1) / 3), max_iter=400, method=method, random_state=seed
            )
        else:
            teacher = Isomap(n_neighbors=min(10, cells - 1), n_components=dimensions, eigen_solver="dense")
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Isomap joins a graph that is in pieces, and says so
            embedding = teacher.fit_transform(components.cpu().numpy())
        return torch.from_numpy(embedding.astype(np.float32)).to(components.device)


def _autoencoder_codes(values: Tensor, dimensions: int, seed: int) -> Tensor:
    sizes = [values.shape[1], 100, 50, dimensions]
    encoder, decoder = (StackedNetwork.start(layers, [seed], values.device) for layers in (sizes, sizes[::-1]))
    optimiser = Adam(encoder.parameters() + decoder.parameters(), 3e-3)
    for rows in islice(minibatches(len(values), 128, generator(seed), values.device), 800):
        optimiser.descend(squared_error(decoder(encoder(values[None, rows])), values[rows]))
    return encoder(values[None])[0].detach()
