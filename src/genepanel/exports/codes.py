"""Binary codes of weight 4 and distance 4: sets of four bits, no two of which share three."""

from functools import cache
from itertools import combinations, product
from math import ceil

import numpy as np

from genepanel.errors import GenepanelError

BLANK_SHARE = 0.05
FEWEST_BITS, MOST_BITS = 4, 64
# The largest codes that doubling cannot build, found by integer programming over orbits. Bits are the letters
# from a. They form cycles of the given length, and x → multiplier^i · x + j within each cycle gives every word.
ORBITS = {
    10: (10, 1, "abcg abde aceh"),
    14: (7, 2, "abcf abdn abhi abjk ablm akmn hijl"),
    18: (9, 1, "abcf abdm abgl abhn abjk abop abqr acej acgn ackr acmo "
        "adkn adlr aekp aemq aenr ajlm ajoq aklo alnq amnp jklp"),
    22: (7, 2, "abcf abdu abhq abio abjr abkm ablv abns abpt ahin ahov aikp "
        "aimu airs akor apqs aprv artu hiku himq hips hitv hpru"),
    26: (26, 3, "abcj abep abfy abhv abkq abmu abno acim ackw acnp acqu aelq"),
}  # fmt: skip

Word = tuple[int, ...]


def code_for(genes: int, bits: int | None = None) -> np.ndarray:
    """Words × bits, with at least 5% of the words to spare. By default the fewest even bits that fit."""
    fitting = next((n for n in range(FEWEST_BITS, MOST_BITS + 1, 2) if capacity(n) >= genes), None)
    if fitting is None:
        raise GenepanelError(
            f"a codebook holds {capacity(MOST_BITS):,} genes at most, in {MOST_BITS} bits. Split the panel."
        )
    if bits is not None and capacity(bits) < genes:
        raise GenepanelError(
            f"--bits {bits} holds {capacity(bits):,} genes beside {BLANK_SHARE:.0%} blanks, but the panel has "
            f"{genes:,}. Use --bits {fitting}."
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
