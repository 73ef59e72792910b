"""The two synthetic tables of the ELM paper (its section 4.1). N(a, b) is read as mean and deviation."""

import numpy as np
import pandas as pd

SAMPLES = 2000
MIXTURES = [
    [-0.56, 0.22, -0.84, -0.46, 0.2, -0.72, -0.96],
    [0.74, 0.54, 0.48, -0.18, -0.46, -0.66, -0.6],
    [-0.58, 0.04, -0.12, -0.4, -0.44, 0.92, 0.4],
    [0.84, -0.4, -0.68, 0.26, -0.5, 0.92, 0.56],
    [-0.02, -0.62, 0.76, 0.16, -0.34, -0.62, -0.96],
]


def as_table(columns) -> pd.DataFrame:
    return pd.DataFrame(np.column_stack(columns), columns=[f"f{j}" for j in range(1, 16)])


def synth1(seed: int = 0) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    causes = random.normal(size=(SAMPLES, 7))
    mixed = causes @ np.transpose(MIXTURES) + random.normal(0, 0.05, (SAMPLES, 5))
    return as_table([causes, mixed, causes[:, [6, 2, 4]] + random.normal(size=(SAMPLES, 3))])


def synth2(seed: int = 0) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    f1, f2, f3, f4, f5, f6 = random.normal([1, 0.7, 3, 0, 0.3, 2], [0.5, 1, 1, 0.5, 1, 0.7], (SAMPLES, 6)).T
    f7, f8 = random.uniform([-1, -3], 1, (SAMPLES, 2)).T
    effects = [
        f1 * np.sin(f1),
        f2**3 + 2 * f2 + np.exp(f2 - f4 - f6**2) - np.cos(f4 - f6 + f2),
        np.exp(f1 - f4**2),
        np.abs(f3 + f4) / (f3**2 + f4**2),
        np.exp(f4) * np.cos(f6),
        np.arctanh(f7),
        np.log(3 - f8**2 - 2 * f8) + np.arctan(np.sqrt(3 - f8)),
    ]
    noise = random.normal(0, [0.08, 0.08, 0.1, 0.04, 0.02, 0.08, 0.08], (SAMPLES, 7))
    return as_table([f1, f2, f3, f4, f5, f6, f7, f8, np.column_stack(effects) + noise])
