"""The index of a set of FASTA files, kept on disk so that it is built once."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from genepanel.cleanup import cleaning_up
from genepanel.errors import GenepanelError
from genepanel.messages import Messages, Progress
from genepanel.probes.index import SeedIndex
from genepanel.probes.transcripts import Transcriptome, read_transcripts

FORMAT = b"seed index 1"
ARRAYS = ("bases", "positions", "offsets")


def cache_folder() -> Path:
    own = os.environ.get("GENEPANEL_CACHE")
    return Path(own) if own else Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "genepanel")


def load_index(paths: Sequence[Path], annotations: Sequence[Path], messages: Messages, progress: Progress) -> SeedIndex:
    """Files count by their content, so an edit is never missed."""
    progress("Reading the transcripts", 0)
    key = hashlib.sha256(FORMAT)
    for path in (*paths, *annotations):
        if not path.is_file():
            raise GenepanelError(f"{path} does not exist, or is not a file. Check the path.")
        with path.open("rb") as file:
            key.update(hashlib.file_digest(file, "sha256").digest())
    folder = cache_folder() / key.hexdigest()[:32]
    with suppress(OSError, ValueError):
        bases, positions, offsets = (np.load(folder / f"{name}.npy", "r").view(np.ndarray) for name in ARRAYS)
        table = pd.read_parquet(folder / "transcripts.parquet")
        messages.note(f"Used the index of these transcripts in {folder}.")
        return SeedIndex(Transcriptome(table, bases), positions, offsets)
    transcriptome = read_transcripts(paths, annotations)
    progress("Indexing the transcripts", 0)
    index = SeedIndex.build(transcriptome)
    try:
        _save(index, folder)
        messages.note(
            f"Indexed {len(transcriptome.table):,} transcripts. The index is kept in {folder}, and can be deleted."
        )
    except OSError as error:
        messages.note(
            f"The index could not be kept in {folder.parent} ({error.strerror}). GENEPANEL_CACHE names another folder."
        )
    return index


def _save(index: SeedIndex, folder: Path) -> None:
    folder.parent.mkdir(parents=True, exist_ok=True)
    staging = Path(tempfile.mkdtemp(dir=folder.parent))
    with cleaning_up(partial(shutil.rmtree, staging, ignore_errors=True)):
        for name, array in zip(ARRAYS, (index.transcriptome.bases, index.positions, index.offsets), strict=True):
            np.save(staging / f"{name}.npy", array)
        index.transcriptome.table.to_parquet(staging / "transcripts.parquet")
        shutil.rmtree(folder, ignore_errors=True)  # a damaged one
        staging.rename(folder)
