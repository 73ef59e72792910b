"""The genes that would add most to a panel, in order. Faster than a search, but ignores the budget."""

import numpy as np
import torch

from genepanel.selection.methods.confusion import Confusion
from genepanel.selection.problem import Problem
from genepanel.selection.protocol import highest
from genepanel.selection.space import SearchSpace
from genepanel.selection.type_pairs import TypePairs

SHORTLIST, STEPS_PER_SHORTLIST = 200, 16
MOST_CELLS, MOST_GIVEN = 2000, 256


@torch.inference_mode()
def extend(space: SearchSpace, panel: list[int], count: int) -> list[int]:
    """Rank by information on types and conditions, or on all genes without labels. May return fewer genes."""
    pairs = TypePairs.of(space.split.train.design, space.constraints.preferences.priorities)
    problem = space.beyond(panel, pairs is not None)
    if (count := min(count, len(problem.candidates))) <= 0:
        return []
    order = (
        _separating(Confusion(problem, pairs, problem.allowance, count), count) if pairs else _imputing(problem, count)
    )
    return problem.candidates[order].tolist()


def _separating(confusion: Confusion, count: int) -> list[int]:
    order: list[int] = []
    while len(order) < count:
        gains = confusion.screen(order).cpu().numpy()
        gains[order] = -np.inf
        # Gains change slowly as the panel grows, so the next few winners are among the current best.
        shortlist, places = highest(gains, min(SHORTLIST, len(gains) - len(order))), list[int]()
        steps = confusion.in_turn(shortlist)
        for _ in range(min(max(STEPS_PER_SHORTLIST, len(order) // 8), count - len(order))):
            own = (steps.send(places[-1]) if places else next(steps)).copy()
            own[places] = -np.inf
            places.append(int(own.argmax()))
        order += [shortlist[place] for place in places]
    return order


def _imputing(problem: Problem, count: int) -> list[int]:
    """Greedy linear regression of the leading components."""
    cells = problem.cells
    rows = np.arange(0, len(cells), 1 + len(cells) // MOST_CELLS)
    inputs, targets = cells.centred[rows].columns(problem.candidates), cells.components[rows]
    given = np.linalg.svd(cells.centred[rows].columns(problem.included), full_matrices=False)[0]
    basis = given[:, : min(MOST_GIVEN, len(rows) // 2)]
    floor = 1e-3 * np.square(inputs).sum(0) + 1e-12
    inputs = inputs - basis @ (basis.T @ inputs)
    overlaps, lengths = targets.T @ inputs, np.square(inputs).sum(0)
    taken, order = np.zeros((count, len(rows)), np.float32), list[int]()
    for step in range(count):
        gains = np.square(overlaps).sum(0) / (lengths.clip(0) + floor)
        gains[order] = -1
        order.append(int(gains.argmax()))
        residual = inputs[:, order[-1]] - (taken @ inputs[:, order[-1]]) @ taken
        taken[step] = residual / np.sqrt(residual @ residual + floor[order[-1]] * 1e-3)
        along = taken[step] @ inputs
        overlaps -= np.outer(taken[step] @ targets, along)
        lengths -= along**2
    return order
