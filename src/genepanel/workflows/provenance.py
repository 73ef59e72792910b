"""The part of every report that says what was read and what was done to it."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from genepanel.data.dataset import Dataset
from genepanel.data.parts import PARTS, UNUSED
from genepanel.feedback import Messages
from genepanel.options import DataOptions
from genepanel.readers.load import Data, as_sources
from genepanel.readers.table import STDIN
from genepanel.run.schema import Input


def provenance(
    data: Data, dataset: Dataset, options: DataOptions, device: torch.device, messages: Messages
) -> dict[str, Any]:
    reference = dataset.reference
    files = [str(path.absolute()) for path in as_sources(data) if isinstance(path, Path) and path != STDIN]
    source = Input(
        name=reference.name,
        paths=files if len(files) == len(as_sources(data)) else [],
        format=reference.format,
        samples=reference.matrix.shape[0],
        genes=len(reference.genes),
        matrix=reference.layer,
        why=reference.reason,
        values=dataset.values,
        dropped=reference.dropped,
        fingerprint=dataset.fingerprint,
    )
    # Absolute, so that the run can be evaluated from any folder.
    paths = {name: str(value.absolute()) for name, value in options if isinstance(value, Path) and value != STDIN}
    return {
        "options": options.model_dump(mode="json") | paths,
        "device": device.type,
        "input": source,
        "split": dict(
            zip(
                PARTS,
                np.bincount(np.where(dataset.used, dataset.parts, UNUSED), minlength=len(PARTS)).tolist(),
                strict=True,
            )
        ),
        "preprocessing": dataset.steps,
        "notes": messages.notes,
        "warnings": messages.warnings,
    }


def split_table(dataset: Dataset) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "sample": dataset.reference.samples.index.astype(str),
            "part": np.array(PARTS)[dataset.parts],
            "used": dataset.used,
        }
    )
