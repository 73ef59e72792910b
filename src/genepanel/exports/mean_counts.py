"""The mean counts that a codebook rests on, where no run has stored them.

A lab orders with one export and decodes with another, so these figures may never change. They are taken as in
format version 1: on one split, over the cells outside its test part.
"""

import numpy as np

from genepanel.data.folds import TEST, VALIDATION
from genepanel.data.profiles import Profiles
from genepanel.data.sample import Sample
from genepanel.data.split import preprocess
from genepanel.messages import Messages
from genepanel.options import DataOptions


def codebook_profiles(sample: Sample, options: DataOptions) -> Profiles:
    known = sample[sample.parts != TEST]
    split = preprocess(known, known.parts == VALIDATION, options, Messages())
    return Profiles(split, split.cells, rare_types=False)


def counts_of(profiles: Profiles, columns: list[int | None]) -> np.ndarray:
    """Types × genes. One that the reference lacks is taken for unexpressed."""
    counts = profiles.counts
    return np.column_stack([np.zeros(len(counts)) if column is None else counts[:, column] for column in columns])
