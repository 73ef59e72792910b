"""The ELM paper's curve: the error in rebuilding every gene from the first few of a ranking."""

import numpy as np
import torch

from genepanel.data.components import principal_axes
from genepanel.data.split import Split
from genepanel.models.inputs import MOST_INPUTS, PanelInputs
from genepanel.models.networks import Schedule, squared_error, train_stack

EVALUATOR = Schedule(
    (500,),
    1e-2,
    128,
    patience=2,
    most_checks=12,
    steps_per_check=48,
    averaged=True,
    tolerance=5e-4,
    activation="sigmoid",
)
MOST_POINTS = 10
COMPONENTS = 128  # lossless up to this many genes


def error_curve(split: Split, ranking: list[int], seed: int, device: torch.device) -> dict[int, float]:
    """The mean squared error for each gene and test cell, by number of genes."""
    ranking = ranking[:MOST_INPUTS]
    sizes = np.unique(np.linspace(1, len(ranking), MOST_POINTS).round().astype(int))
    panel = PanelInputs.of(split, ranking, device, corrected=True)
    ranks = np.array([ranking.index(gene) for gene in panel.genes])
    masks = torch.from_numpy(ranks < sizes[:, None, None]).to(device)
    axes = principal_axes(split.train.expression, COMPONENTS)
    train, test = (torch.from_numpy(cells.expression.times(axes)).to(device) for cells in (split.train, split.test))
    scale = train.std()
    fitted, checked = (
        (panel.train[rows] * masks, train[rows] / scale) for rows in (~split.validation, split.validation)
    )
    stack = train_stack(fitted, checked, axes.shape[1], squared_error, EVALUATOR, [seed] * len(sizes))
    moments = split.test.expression.moments()
    total = float((moments.squares / moments.sizes + moments.means**2).sum())
    outside = max(0.0, total - float(test.square().sum(1).mean()))
    errors = (squared_error(stack(panel.test * masks) * scale, test) + outside) / len(split.sample.genes)
    return dict(zip(sizes.tolist(), errors.tolist(), strict=True))
