"""Where randomness comes from."""

import zlib

import numpy as np


def derive_seed(seed: int, purpose: str, index: int = 0) -> int:
    """An independent stream for each purpose, so that adding one never shifts another."""
    return int(np.random.SeedSequence([seed, zlib.crc32(purpose.encode()), index]).generate_state(1)[0])
