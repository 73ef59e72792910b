"""The simulated prediction tasks of the RAE paper's Appendix H."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor

from genepanel.data.split import Split
from genepanel.models.inputs import PanelInputs
from genepanel.models.networks import Schedule, squared_error, train_stack
from genepanel.models.ridge import solve_ridge
from genepanel.options import Recipe

Kind = Literal["linear", "quadratic", "interaction"]
KINDS: tuple[Kind, ...] = get_args(Kind)
TERMS = 50
SCHEDULES = {
    "fast": Schedule((50,), 1e-2, 64, patience=2, most_checks=8, steps_per_check=32, averaged=True, tolerance=5e-4),
    "paper": Schedule((50,), 1e-3, 32, patience=5, most_checks=2000),  # Table 6
}
MOST_CELLS = 3000  # of each part: every task has its own hidden layer for every cell


def responses(values: np.ndarray, kind: Kind, tasks: int, random: np.random.Generator) -> np.ndarray:
    """Cells × tasks. Half of the terms are linear, and the other half are of the given kind."""
    genes = values.shape[1]
    half = max(1, min(TERMS, genes) // 2)
    columns = []
    for _ in range(tasks):
        terms = values[:, random.choice(genes, 2 * half, replace=genes < 2)]
        if kind == "quadratic":
            terms[:, half:] **= 2
        elif kind == "interaction":
            pairs = np.array([random.choice(genes, 2, replace=genes < 2) for _ in range(half)])
            terms[:, half:] = values[:, pairs[:, 0]] * values[:, pairs[:, 1]]
        columns.append(terms @ random.normal(size=2 * half).astype(np.float32))
    return np.column_stack(columns)


@dataclass(frozen=True)
class Tasks:
    """Cells × tasks for each part, standardised on the training cells."""

    train: Tensor
    validation: Tensor
    test: Tensor
    rows: list[np.ndarray]

    @classmethod
    def simulate(cls, split: Split, kind: Kind, tasks: int, seed: int, device: torch.device) -> "Tasks":
        random = np.random.default_rng(seed)
        parts = split.train, split.train, split.test
        members = np.flatnonzero(~split.validation), np.flatnonzero(split.validation), np.arange(len(split.test))
        rows = [np.sort(random.permutation(part)[:MOST_CELLS]) for part in members]
        varying = np.flatnonzero(split.variances > 0)
        values = np.vstack([cells.expression[r].columns(varying) for cells, r in zip(parts, rows, strict=True)])
        ends = np.cumsum([len(r) for r in rows])[:2]
        answers = np.split(responses(values, kind, tasks, random), ends)
        mean, spread = answers[0].mean(0), answers[0].std(0).clip(1e-12)
        train, validation, test = (torch.from_numpy((y - mean) / spread).to(device) for y in answers)
        return cls(train, validation, test, rows)

    def network_errors(self, panel: PanelInputs, recipe: Recipe, seed: int) -> list[float]:
        """Each task has its own network, and all are trained as one stack."""
        tasks = self.train.shape[1]
        inputs = (x.expand(tasks, -1, -1) for x in self._inputs(panel))
        train, validation, test = zip(
            inputs, (y.T[..., None] for y in (self.train, self.validation, self.test)), strict=True
        )
        stack = train_stack(train, validation, 1, squared_error, SCHEDULES[recipe], [seed] * tasks)
        return squared_error(stack(test[0]), test[1]).tolist()

    def linear_errors(self, panel: PanelInputs) -> list[float]:
        train, _, test = self._inputs(panel)
        coefficients = solve_ridge(train.T @ train, train.T @ self.train, 1e-4 * len(train))
        return (test @ coefficients - self.test).square().mean(0).tolist()

    def _inputs(self, panel: PanelInputs) -> list[Tensor]:
        return [x[rows] for x, rows in zip((panel.train, panel.train, panel.test), self.rows, strict=True)]


def win_shares(errors: Sequence[Sequence[float]]) -> np.ndarray:
    """Methods × methods: the share of tasks on which the row beats the column. A tie counts half."""
    table = np.array(errors)
    return (np.sign(table[None] - table[:, None]).mean(2) + 1) / 2
