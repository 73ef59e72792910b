"""Finished pieces of a long run, kept so that the same command can resume."""

import hashlib
import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from genepanel.errors import GenepanelError

PIECE = re.compile(r"[0-9a-f]{32}\.(json|partial)")


class WorkFolder:
    def __init__(self, path: Path | None, context: object) -> None:
        """`context` is whatever all pieces depend on. Without a path, pieces are kept in memory only."""
        self.path, self.context = path, hashlib.sha256(json.dumps(context, sort_keys=True).encode()).hexdigest()
        self.memory: dict[str, Any] = {}
        self.resumed = 0

    def get(self, key: object) -> Any:
        name = self._name(key)
        if self.path and name not in self.memory:
            with suppress(OSError, ValueError):  # what cannot be read is simply done again
                self.memory[name] = json.loads((self.path / f"{name}.json").read_bytes())
                self.resumed += 1
        return self.memory.get(name)

    def put(self, key: object, piece: object) -> None:
        name, text = self._name(key), json.dumps(piece)
        self.memory[name] = json.loads(text)
        if self.path:
            try:
                self.path.mkdir(parents=True, exist_ok=True)
                (self.path / f"{name}.partial").write_text(text)
                (self.path / f"{name}.partial").replace(self.path / f"{name}.json")
            except OSError as error:
                raise GenepanelError(f"cannot write to {self.path}: {error.strerror}. Choose another --out.") from error

    def _name(self, key: object) -> str:
        return hashlib.sha256(json.dumps([self.context, key], sort_keys=True).encode()).hexdigest()[:32]


def work_path(out: Path) -> Path:
    folder = out.resolve()
    return folder.with_name(f"{folder.name}.work")


def remove_work(path: Path) -> None:
    """The pieces, and the folder if nothing else is in it."""
    with suppress(OSError):
        for piece in path.iterdir():
            if PIECE.fullmatch(piece.name):
                piece.unlink()
        path.rmdir()
