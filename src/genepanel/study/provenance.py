"""The part of every report that says what was read, and what was done to it."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from genepanel.data.folds import PARTS, SingleSplit
from genepanel.genes.lists import GeneList
from genepanel.limits import MOST_BATCHES
from genepanel.messages import Messages
from genepanel.options import DataOptions
from genepanel.readers.table import STDIN
from genepanel.run.schema import FoldSummary
from genepanel.scoring.table import ScoreTable
from genepanel.selection.constraints import UNSTORED
from genepanel.study.study import Study


def provenance(
    study: Study, options: DataOptions, table: ScoreTable | None, panels: Sequence[list[str]], messages: Messages
) -> dict[str, Any]:
    """The fields of a `Report`. `panels` are those of the folds."""
    sample, folds = study.sample, _describe_folds(study, table, panels)
    parts = np.bincount(sample.parts, minlength=len(PARTS))
    parts[-1] = len(sample.reference_names) - len(sample)
    # With absolute paths, the run can be evaluated from any folder.
    decided = study.whole.options.model_dump(include={"in_situ", "detection"})
    recorded = options.model_copy(update={name: _absolute(value) for name, value in options} | decided)
    return {
        "options": recorded.model_dump(mode="json") | ({"split_by": folds.split_by} if folds.split_by else {}),
        "device": study.whole.device.type,
        "input": study.source,
        "split": dict(zip(PARTS, parts.tolist(), strict=True)),
        "folds": folds,
        "preprocessing": study.whole.split.steps,
        "notes": messages.notes,
        "warnings": messages.warnings,
    }


def gene_ids(study: Study, panels: Iterable[Iterable[str]], *more: GeneList) -> dict[str, str]:
    """IDs of the genes in these panels and lists. An ID in the data takes precedence over one in a list."""
    lists = [*more, *(listed for own in (study.lists, *study.fold_lists) for listed in own.values())]
    ids = {gene: listed.ids[gene] for listed in lists for gene in listed.genes if listed.ids.get(gene)}
    genes = study.sample.genes
    names = pd.Index(genes.names)
    # Features that share a symbol are told apart by the ID that a list or the panel's table gives.
    chosen = names.isin({gene for panel in panels for gene in panel}) & ~names.duplicated(False) & (genes.ids != "")
    return ids | dict(zip(names[chosen], genes.ids[chosen], strict=True))


def _absolute(value: object) -> object:
    if isinstance(value, list):
        return [_absolute(item) for item in value]
    return value.absolute() if isinstance(value, Path) and value != STDIN else value


def _describe_folds(study: Study, table: ScoreTable | None, panels: Sequence[list[str]]) -> FoldSummary:
    sample = study.sample
    folds = FoldSummary(
        one_split=isinstance(study.folds, SingleSplit),
        split_by=sample.donor_column,
        panels=list(panels),
        saw_other_cells=study.saw_other_cells,
        donor_names=sample.donors.names[:MOST_BATCHES] if sample.donors else [],
    )
    if table:
        folds.cells = [int(study.folds.cells(fold).sum()) for fold in range(study.folds.count)]
        folds.donors = table.donors
        folds.intervals_from = "donors" if table.resamples_donors else "cells"
        folds.lists = [
            {
                option: list(own.genes)
                for option, own in lists.items()
                if option not in UNSTORED and own != study.lists[option]
            }
            for lists in study.fold_lists
        ]
    return folds
