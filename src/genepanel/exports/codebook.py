"""Codewords and rounds, assigned so that the brightest image of any cell type is as dim as possible.

A code has weight 4 and distance 4: its codewords are sets of four bits, no two of which share three.
"""

from functools import cache
from itertools import combinations, product
from math import ceil

import numpy as np

from genepanel.errors import GenepanelError

BLANK_SHARE = 0.05
FEWEST_BITS, MOST_BITS = 4, 64
# The largest codes that doubling cannot build, found by integer programming over orbits. Bits are the letters
# from a. They form cycles of the given length, and x → multiplier^i · x + j within each cycle gives every codeword.
ORBITS = {
    10: (10, 1, "abcg abde aceh"),
    14: (7, 2, "abcf abdn abhi abjk ablm akmn hijl"),
    18: (9, 1, "abcf abdm abgl abhn abjk abop abqr acej acgn ackr acmo "
        "adkn adlr aekp aemq aenr ajlm ajoq aklo alnq amnp jklp"),
    22: (7, 2, "abcf abdu abhq abio abjr abkm ablv abns abpt ahin ahov aikp "
        "aimu airs akor apqs aprv artu hiku himq hips hitv hpru"),
    26: (26, 3, "abcj abep abfy abhv abkq abmu abno acim ackw acnp acqu aelq"),
}  # fmt: skip

POWER = 8  # a sum of such powers is a smooth approximation of the largest load
MOST_MOVED, MOST_PARTNERS, PASSES = 200, 600, 4
RANDOM_DRAWS = 100
MOST_BALANCED, MOST_CROWDED = 1000, 100  # types

Word = tuple[int, ...]


def code_for(genes: int, bits: int | None = None) -> np.ndarray:
    """Codewords × bits. The default is the smallest even number of bits that leaves 5% of codewords as blanks."""
    fitting = next((n for n in range(FEWEST_BITS, MOST_BITS + 1, 2) if capacity(n) >= genes), None)
    if fitting is None:
        raise GenepanelError(
            f"a codebook holds {capacity(MOST_BITS):,} genes at most, in {MOST_BITS} bits. Split the panel."
        )
    if bits is not None and len(packing(bits)) < genes:
        raise GenepanelError(
            f"--bits {bits} has {len(packing(bits)):,} codewords, but the panel has {genes:,} genes. "
            f"Use --bits {fitting}."
        )
    words = np.array(packing(bits or fitting))
    code = np.zeros((len(words), bits or fitting))
    np.put_along_axis(code, words, 1, 1)
    return code


def capacity(bits: int) -> int:
    return len(packing(bits)) - ceil(BLANK_SHARE * len(packing(bits)) - 1e-9)


@cache
def packing(bits: int) -> list[Word]:
    if bits < FEWEST_BITS:
        return []
    if bits in ORBITS:
        return _from_orbits(bits, *ORBITS[bits])
    if bits % 2:
        return [word for word in packing(bits + 1) if bits not in word]
    return _doubled(bits // 2)


def _from_orbits(bits: int, cycle: int, multiplier: int, bases: str) -> list[Word]:
    def moved(bit: int, factor: int, shift: int) -> int:
        return bit if bit >= bits - bits % cycle else bit - bit % cycle + (bit * factor + shift) % cycle

    moves = product(bases.split(), {pow(multiplier, power, cycle) for power in range(cycle)}, range(cycle))
    return sorted(
        {tuple(sorted(moved(ord(x) - ord("a"), factor, shift) for x in base)) for base, factor, shift in moves}
    )


def _doubled(half: int) -> list[Word]:
    """A code in each half, and every pair of one half with the pairs of the other from the same matching."""
    words = [*packing(half), *(tuple(bit + half for bit in word) for word in packing(half))]
    odd = half - 1 + half % 2
    matchings: list[list[Word]] = [[] for _ in range(odd)]
    for a, b in combinations(range(half), 2):  # the rounds of a round-robin tournament
        matchings[(a + (a if b == odd else b)) % odd].append((a, b))
    return words + [(a, b, c + half, d + half) for pairs in matchings for (a, b), (c, d) in product(pairs, repeat=2)]


def types_to_balance(expression: np.ndarray) -> np.ndarray:
    """Rows of types × genes. Of very many types, it takes each gene's highest and the most crowded."""
    if len(expression) <= MOST_BALANCED:
        return np.arange(len(expression))
    return np.union1d(expression.argmax(0), np.argsort(-expression.sum(1), kind="stable")[:MOST_CROWDED])


def peak(expression: np.ndarray, words: np.ndarray) -> float:
    """`expression` is types × genes, and `words` is genes × images."""
    return float((expression @ words).max())


def random_peak(expression: np.ndarray, words: np.ndarray, seed: int) -> float:
    """The mean over random assignments of all the given codewords."""
    random, genes = np.random.default_rng(seed), expression.shape[1]
    return float(np.mean([peak(expression, random.permutation(words)[:genes]) for _ in range(RANDOM_DRAWS)]))


def assign_words(expression: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Order the codewords so that the first go to the genes. The rest are blanks."""
    expression = expression / max(expression.max(), 1e-12)
    loads, free = np.zeros((len(expression), words.shape[1])), np.ones(len(words), bool)
    chosen = np.zeros(expression.shape[1], int)
    for gene in np.argsort(-expression.max(0), kind="stable"):
        chosen[gene] = cheapest_word(loads, expression[:, gene], words, free)
        free[chosen[gene]] = False
        loads += np.outer(expression[:, gene], words[chosen[gene]])
    padded = np.pad(expression, ((0, 0), (0, int(free.sum()))))
    return _improve(padded, words, np.concatenate([chosen, np.flatnonzero(free)]))


def cheapest_word(loads: np.ndarray, levels: np.ndarray, words: np.ndarray, free: np.ndarray) -> int:
    """The free codeword that adds least to the brightest images. `loads` is types × bits. `levels` is for one gene."""
    costs = words @ ((loads + levels[:, None]) ** POWER - loads**POWER).sum(0)
    return int(np.where(free, costs, np.inf).argmin())


def assign_rounds(expression: np.ndarray | None, genes: int, channels: int) -> np.ndarray:
    """A round for each gene of a ranked panel. None moves more than one round from where its rank puts it."""
    due = np.arange(genes) // channels
    if expression is None:
        return due
    slots = _improve(expression / max(expression.max(), 1e-12), np.eye(due[-1] + 1)[due], np.arange(genes), due)
    return due[slots]


def _improve(expression: np.ndarray, words: np.ndarray, order: np.ndarray, due: np.ndarray | None = None) -> np.ndarray:
    """Swap codewords between genes while that helps. A swap must not raise the peak."""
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
