"""The mean counts that balance a codebook, where no run has stored them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from genepanel.data.folds import TEST, VALIDATION
from genepanel.data.profiles import Profiles
from genepanel.data.reference import Reference
from genepanel.data.sample import read_sample
from genepanel.data.split import preprocess
from genepanel.errors import GenepanelError
from genepanel.messages import Messages
from genepanel.options import BY_CELL, DataOptions, ExportOptions
from genepanel.readers.load import Data
from genepanel.run.replay import locate_data, replay_options, replay_sample
from genepanel.run.run import Run


def counts_of(profiles: Profiles, columns: list[int | None]) -> np.ndarray:
    """Types × genes. A gene that the reference lacks is treated as not expressed."""
    counts = profiles.counts
    return np.column_stack([np.zeros(len(counts)) if column is None else counts[:, column] for column in columns])


def reference_profiles(reference: Reference, options: DataOptions) -> Profiles:
    """Means over all cells, as select computes them."""
    options = options.model_copy(update={"split_by": BY_CELL, "test_fraction": None})
    sample = read_sample(reference, options, Messages())
    split = preprocess(sample, np.zeros(len(sample), bool), options, Messages())
    return Profiles(split, split.train).by_state


def recompute_format_1(run: Run, data: "Data | None", given: Mapping[str, Any]) -> dict[str, list[float]]:
    """From whichever of `data` and the run's reference is the original.

    A lab orders with one export and decodes with another, so these figures may never change. They are taken over the
    cells outside the run's test part, and checked against the totals that the run did store.
    """
    options, failures = replay_options(ExportOptions, run, given), []
    for source in [None] if data is None else [data, None]:
        try:
            sample = replay_sample(run, locate_data(run, source), options, Messages(), keep_copies=True)[1]
        except GenepanelError as error:
            failures.append(str(error))
            continue
        known = sample[sample.parts != TEST]
        split = preprocess(known, known.parts == VALIDATION, options, Messages())
        profiles = Profiles(split, split.cells, rare_types=False)
        counts, loads = counts_of(profiles, [gene.column for gene in run.report.genes]), run.report.loads
        if list(loads) == profiles.groups.names and np.allclose(counts.sum(1), list(loads.values()), 1e-6):
            return dict(zip(loads, counts.tolist(), strict=True))
        failures.append(
            f"the labels or batches of {sample.name} have changed since the run. Give the original with --data."
        )
    raise GenepanelError(f"the codebook of {run.name} is computed from its own reference, but {failures[0]}")
