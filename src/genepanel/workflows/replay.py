"""Preparing the data of an earlier run exactly as that run did."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from genepanel.data.dataset import Dataset, prepare
from genepanel.errors import GenepanelError, UsageError
from genepanel.feedback import Messages
from genepanel.options import DataOptions, Model, flag, validated
from genepanel.readers.load import Data, load_reference
from genepanel.readers.table import STDIN
from genepanel.report.stored_run import StoredRun

FIXED_BY_THE_SPLIT = ("seed", "test_fraction", "split_by", "max_cells")


def replay_options(model: type[Model], run: StoredRun, given: Mapping[str, Any]) -> Model:
    """The run's options under those given now. The device, threads and cluster belong to this machine."""
    names = set(model.model_fields) - {"device", "threads", "scheduler"}
    stored = {name: value for name, value in run.report.options.items() if name in names}
    for name in FIXED_BY_THE_SPLIT:
        if given.get(name, stored[name]) != stored[name]:
            raise UsageError(
                f"{flag(name)} cannot change for a run folder, whose split is reused. "
                f"For a new split, give the data and --panel {run.folder}."
            )
    return validated(model, stored | dict(given))


def locate_data(run: StoredRun, data: "Data | None") -> Data:
    if data is not None:
        return data
    paths = [Path(path) for path in run.report.input.paths]
    if gone := [path for path in paths if not path.exists()]:
        raise GenepanelError(f"the data of {run.folder} is no longer at {gone[0]}. Give it with --data.")
    if not paths:
        raise GenepanelError(
            f"the data of {run.folder} came from a pipe or from memory. Give it with --data, or reference=."
        )
    return paths


def replay_dataset(run: StoredRun, data: Data, options: DataOptions, messages: Messages) -> Dataset:
    if options.metadata and options.metadata != STDIN and not options.metadata.exists():
        raise GenepanelError(f"the metadata of {run.folder} is no longer at {options.metadata}. Put it back.")
    reference, parts = load_reference(data, options, messages), run.parts()
    dataset = prepare(reference, options, messages, parts) if len(parts) == reference.matrix.shape[0] else None
    if dataset is None or dataset.fingerprint != run.report.input.fingerprint:
        raise GenepanelError(
            f"{reference.name} is not the data that {run.folder} was made from, so its split cannot be reused. "
            f"Give the original with --data, or evaluate this file with --panel {run.folder}."
        )
    return dataset
