"""Sequences as arrays of 0 to 3 for A, C, G and T, and sums over all their windows at once."""

import numpy as np

UNKNOWN = 4
_CODES = bytes("ACGT".find(chr(byte).upper().replace("U", "T")) % 5 if byte < 128 else UNKNOWN for byte in range(256))
_COMPLEMENTS = str.maketrans("ACGT", "TGCA")

# SantaLucia and Hicks (2004), in kcal/mol and cal/(mol K), for the pairs AA, AC, AG, AT, CA and so on.
ENTHALPY = np.array([-7.6, -8.4, -7.8, -7.2, -8.5, -8.0, -10.6, -7.8, -8.2, -9.8, -8.0, -8.4, -7.2, -8.2, -8.5, -7.6])
ENTROPY = np.array(
    [-21.3, -22.4, -21.0, -20.4, -22.7, -19.9, -27.2, -21.0, -22.2, -24.4, -19.9, -22.4, -21.3, -22.2, -22.7, -21.3]
)
SODIUM, PROBE, GAS_CONSTANT = 0.3, 5e-9, 1.987  # mol/l


def encode(sequence: str) -> np.ndarray:
    return np.frombuffer(sequence.encode("ascii", "replace").translate(_CODES), np.uint8)


def decode(bases: np.ndarray) -> str:
    return np.frombuffer(b"ACGTN", np.uint8)[bases].tobytes().decode()


def reverse_complement(sequence: str) -> str:
    return sequence.translate(_COMPLEMENTS)[::-1]


def kmers(bases: np.ndarray, k: int) -> np.ndarray:
    """The k bases (up to 32) from each position as one number. Unknown ones, and those past the end, count as A."""
    words: np.ndarray = np.zeros(len(bases) + 32, np.uint64 if k > 16 else np.uint32)
    words[: len(bases)] = bases & 3
    width = 1
    while width < k:
        words[:-width] = words[:-width] << 2 * width | words[width:]
        width *= 2
    return words[: len(bases)] >> 2 * (width - k)


def complementary_kmers(bases: np.ndarray, k: int) -> np.ndarray:
    """The reverse complement of each of `kmers`."""
    return kmers(3 - (np.pad(bases, (0, k - 1))[::-1] & 3), k)[: len(bases)][::-1]


def window_sums(values: np.ndarray, length: int) -> np.ndarray:
    """The sum of the window that starts at each position. Past the end, values count as 0."""
    dtype = np.float64 if values.dtype.kind == "f" else np.int32
    sums: np.ndarray = np.cumsum(np.pad(values, (1, length)), dtype=dtype)
    return sums[length : length + len(values)] - sums[: len(values)]


def windows_with(flags: np.ndarray, length: int, width: int = 1) -> np.ndarray:
    """Flags the windows that wholly hold a flagged stretch. `flags` marks where stretches of this width start."""
    return window_sums(flags, length - width + 1) > 0


def gc_percent(bases: np.ndarray, length: int) -> np.ndarray:
    return 100 * window_sums((bases == 1) | (bases == 2), length) / length


def melting_temperatures(bases: np.ndarray, length: int) -> np.ndarray:
    """In °C, by nearest neighbours."""
    pairs, weak = kmers(bases, 2), np.pad((bases == 0) | (bases == 3), (0, length)).astype(np.int8)
    weak_ends = weak[: len(bases)] + weak[length - 1 : length - 1 + len(bases)]
    enthalpy = window_sums(ENTHALPY[pairs], length - 1) + 0.2 + 2.2 * weak_ends
    entropy = window_sums(ENTROPY[pairs], length - 1) - 5.7 + 6.9 * weak_ends + 0.368 * (length - 1) * np.log(SODIUM)
    return 1000 * enthalpy / (entropy + GAS_CONSTANT * np.log(PROBE)) - 273.15


def has_run(bases: np.ndarray, length: int, run: int) -> np.ndarray:
    return windows_with(window_sums(np.append(bases[1:] == bases[:-1], False), run - 1) == run - 1, length, run)


def is_self_complementary(bases: np.ndarray, length: int, stem: int) -> np.ndarray:
    """Whether a window holds a stretch and its reverse complement, and so can fold or pair with a copy of itself."""
    forward, backward, found = kmers(bases, stem), complementary_kmers(bases, stem), np.zeros(len(bases), bool)
    for gap in range(length - stem + 1):
        for start in np.flatnonzero(forward[: len(bases) - gap] == backward[gap:]).tolist():
            found[max(0, start + gap + stem - length) : start + 1] = True
    return found
