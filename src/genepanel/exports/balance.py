"""Giving genes their words or rounds so that the brightest image of any cell type is as dim as possible."""

import numpy as np

POWER = 8  # a sum of such powers is a smooth stand-in for the largest load
MOST_MOVED, MOST_PARTNERS, PASSES = 200, 600, 4
RANDOM_DRAWS = 100


def peak(expression: np.ndarray, words: np.ndarray) -> float:
    """`expression` is types × genes, and `words` is genes × images."""
    return float((expression @ words).max())


def random_peak(expression: np.ndarray, words: np.ndarray, seed: int) -> float:
    """The mean over random assignments, of all the words given."""
    random, genes = np.random.default_rng(seed), expression.shape[1]
    return float(np.mean([peak(expression, random.permutation(words)[:genes]) for _ in range(RANDOM_DRAWS)]))


def assign_words(expression: np.ndarray, words: np.ndarray) -> np.ndarray:
    """An order of the words in which the first go to the genes, and the rest are spare."""
    expression = expression / max(expression.max(), 1e-12)
    loads, free = np.zeros((len(expression), words.shape[1])), np.ones(len(words), bool)
    chosen = np.zeros(expression.shape[1], int)
    for gene in np.argsort(-expression.max(0), kind="stable"):
        costs = words @ ((loads + expression[:, gene, None]) ** POWER - loads**POWER).sum(0)
        chosen[gene] = np.where(free, costs, np.inf).argmin()
        free[chosen[gene]] = False
        loads += np.outer(expression[:, gene], words[chosen[gene]])
    padded = np.pad(expression, ((0, 0), (0, int(free.sum()))))
    return _improve(padded, words, np.concatenate([chosen, np.flatnonzero(free)]))


def assign_rounds(expression: np.ndarray | None, genes: int, channels: int) -> np.ndarray:
    """A round for each gene of a ranked panel. None moves more than one round from where its rank puts it."""
    due = np.arange(genes) // channels
    if expression is None:
        return due
    slots = _improve(expression / max(expression.max(), 1e-12), np.eye(due[-1] + 1)[due], np.arange(genes), due)
    return due[slots]


def _improve(expression: np.ndarray, words: np.ndarray, order: np.ndarray, due: np.ndarray | None = None) -> np.ndarray:
    """Swap words between genes while that helps. Neither may a swap raise the peak."""
    loads = expression @ words[order]
    brightest = np.argsort(-expression.max(0), kind="stable")
    spread_out = brightest[:: -(-len(order) // MOST_PARTNERS)]
    for _ in range(PASSES):
        before = order.copy()
        for gene in brightest[:MOST_MOVED]:
            partners = spread_out
            if due is not None:
                partners = np.flatnonzero((abs(due[order] - due[gene]) <= 1) & (abs(due - due[order[gene]]) <= 1))
            moved = words[order[partners]] - words[order[gene]]  # partners × images
            trials = loads + (expression[:, gene] - expression[:, partners].T)[..., None] * moved[:, None]
            costs = (trials**POWER).sum((1, 2))
            costs[trials.max((1, 2)) > loads.max() * (1 + 1e-9)] = np.inf
            best = int(costs.argmin())
            if costs[best] < (loads**POWER).sum() * (1 - 1e-9):
                loads, order[[gene, partners[best]]] = trials[best], order[[partners[best], gene]]
        if (order == before).all():
            break
    return order
