"""The batches and donors of a reference."""

import pandas as pd

from genepanel.data.groups import Groups, as_groups
from genepanel.data.reference import Reference, find_column, is_donor_column
from genepanel.errors import GenepanelError
from genepanel.limits import MOST_BATCHES
from genepanel.options import BY_CELL, InputOptions

FEWEST_DONORS = 5


def read_batches(reference: Reference, column: str | None) -> Groups | None:
    """Each of several files is a batch, or a set of batches."""
    files = None if reference.files is None else as_groups(pd.Series(reference.files), frozenset())
    if column is None:
        return files
    batches = as_groups(find_column(reference, "--batch", column)).with_missing_as_group()
    if files:
        batches = as_groups(pd.Series(files.of_each() + ": " + batches.of_each()))
    if len(batches.names) > MOST_BATCHES:
        raise GenepanelError(
            f"--batch {column} has {len(batches.names):,} values; the limit is {MOST_BATCHES:,}. Choose another column."
        )
    return batches


def donor_column(reference: Reference, options: InputOptions) -> str | None:
    """The column to split by: the one given, or else a donor column with five or more donors."""
    if options.split_by:
        by_cell = options.split_by.casefold() == BY_CELL
        return None if by_cell else str(find_column(reference, "--split-by", options.split_by).name)
    # Donors that are themselves to be told apart could never be recognised if they were held out.
    labels = [find_column(reference, "--labels", name).name for name in options.labels]
    labels += [find_column(reference, "--condition", options.condition).name] if options.condition else []
    counts = {
        str(name): len(as_groups(values).names)
        for name, values in reference.samples.items()
        if is_donor_column(str(name)) and name not in labels
    }
    # Of several, the coarsest keeps the others whole too.
    return min((name for name in counts if counts[name] >= FEWEST_DONORS), key=counts.__getitem__, default=None)


def read_donors(reference: Reference, column: str) -> Groups:
    donors = as_groups(find_column(reference, "--split-by", column)).with_missing_as_group()
    if len(donors.names) < 2:
        raise GenepanelError(
            f"--split-by needs 2 groups or more, but {column} has 1. Choose a column with more groups, or remove the "
            "option."
        )
    return donors
