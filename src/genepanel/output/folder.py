"""Writing a folder of results whole or not at all, and never over a user's own file."""

import json
import os
import re
import secrets
import shutil
import signal
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from genepanel.errors import GenepanelError, listing
from genepanel.output.seal import is_sealed

REPORT, CELLS = "report.json", "cells.h5ad"


def fresh_name(*parts: str) -> Path:
    stem = "-".join(re.sub(r"[^\w.-]+", "_", part).strip("._-") or "data" for part in parts)
    paths = (Path(stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(path for path in paths if not os.path.lexists(path))


def check_output(folder: Path, names: Collection[str], force: bool) -> None:
    """Raise now, before the long work, whatever writing these files would raise later."""
    with _explained(folder):
        if os.path.lexists(folder) and not folder.is_dir():
            raise GenepanelError(f"--out {folder} is a file. Name a folder.")
        if folder.is_dir() and any(folder.iterdir()):
            if not force:
                raise GenepanelError(f"--out {folder} already exists. Choose another, or give --force to replace it.")
            ours = _written_earlier(folder)
            if theirs := [name for name in names if os.path.lexists(folder / name) and name not in ours]:
                raise GenepanelError(
                    f"--out {folder} holds {listing(theirs)}, which genepanel did not write. Choose another --out."
                )
            _check_annotated_cells(folder, ours, names)
        nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
        _make_staging(nearest).rmdir()


def _check_annotated_cells(folder: Path, earlier: Collection[str], names: Collection[str]) -> None:
    """A run and annotated cells are each other's input, so neither replaces the other."""
    if earlier and (CELLS in earlier) != (CELLS in names):
        raise GenepanelError(f"--out {folder} holds the results of another command. Choose another --out.")
    if CELLS in earlier and not is_sealed(folder / CELLS):
        raise GenepanelError(f"{folder / CELLS} has been changed since genepanel wrote it. Choose another --out.")


def write_output(folder: Path, files: Mapping[str, bytes | Callable[[Path], None]], force: bool) -> None:
    """A file too large for memory is given as the function that writes it."""
    check_output(folder, files, force)
    with _explained(folder):
        replacing = folder.is_dir()
        folder.parent.mkdir(parents=True, exist_ok=True)
        staging = _make_staging(folder if replacing else folder.parent)
        try:
            for name, content in files.items():
                if callable(content):
                    content(staging / name)
                else:
                    (staging / name).write_bytes(content)
            with _uninterrupted():
                if replacing:
                    _replace_files(staging, folder, files)
                else:
                    staging.rename(folder)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def check_file(path: Path, force: bool, is_ours: Callable[[Path], bool]) -> None:
    """As `check_output`, for a single file."""
    with _explained(path):
        if os.path.lexists(path) and not force:
            raise GenepanelError(f"--out {path} already exists. Choose another, or give --force to replace it.")
        if os.path.lexists(path) and not is_ours(path):
            raise GenepanelError(
                f"--out {path} exists, and genepanel did not write it as it now is. Choose another --out."
            )
        _make_staging(next(parent for parent in path.absolute().parents if parent.exists())).rmdir()


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """A place to write, which becomes `path` only if all goes well."""
    with _explained(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        staging = _make_staging(path.parent)
        try:
            yield staging / path.name
            (staging / path.name).replace(path)
        finally:
            shutil.rmtree(staging, ignore_errors=True)


def _replace_files(staging: Path, folder: Path, names: Collection[str]) -> None:
    for name in _written_earlier(folder) - set(names):
        (folder / name).unlink()
    for name in sorted(names, key=lambda name: name == REPORT):
        (staging / name).replace(folder / name)


def _written_earlier(folder: Path) -> set[str]:
    """The files that an earlier report in this folder claims as genepanel's."""
    try:
        report = json.loads((folder / REPORT).read_bytes())
        claimed = set(report["files"]) if "genepanel" in report["versions"] else set()
    except (OSError, ValueError, KeyError, TypeError):
        return set()
    return {path.name for path in folder.iterdir() if path.name in claimed and path.is_file()}


def _make_staging(parent: Path) -> Path:
    staging = parent / f".genepanel-{secrets.token_hex(6)}"
    staging.mkdir()  # unlike mkdtemp, this gives the folder the user's usual permissions
    return staging


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise GenepanelError(
            f"cannot write to {folder}: {os.strerror(error.errno) if error.errno else error}. Choose another --out."
        ) from error


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Hold Ctrl-C and a scheduler's SIGTERM until the last rename is done."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM)
    handlers = {number: signal.signal(number, lambda number, _: held.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    for received in held:
        signal.raise_signal(received)
