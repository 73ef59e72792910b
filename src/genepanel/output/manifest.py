"""The record of what a command wrote, which shows later whether a file is still as it was written."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

MANIFEST, REPORT, PANEL = "genepanel-manifest.json", "report.json", "panel.txt"


@dataclass(frozen=True)
class Manifest:
    command: str
    files: dict[str, str]
    """The SHA-256 of each file, by name."""

    @classmethod
    def of(cls, command: str, paths: Iterable[Path]) -> "Manifest":
        return cls(command, {path.name: _checksum(path) for path in paths})

    @classmethod
    def read(cls, path: Path) -> "Manifest | None":
        """None if it is missing or damaged."""
        try:
            stored = json.loads(path.read_bytes())
            return cls(str(stored["command"]), dict(stored["files"]))
        except (OSError, ValueError, KeyError, TypeError):
            return None

    @classmethod
    def from_report(cls, folder: Path) -> "Manifest | None":
        """For a folder from before version 0.3. Its report was written last, so a newer file has been changed."""
        try:
            report = json.loads((folder / REPORT).read_bytes())
            written = (folder / REPORT).stat().st_mtime_ns
            if "genepanel" not in report["versions"] or MANIFEST in report["files"]:
                return None
            paths = [path for path in folder.iterdir() if path.name in report["files"] and path.is_file()]
            checksums = {path.name: _checksum(path) if path.stat().st_mtime_ns <= written else "" for path in paths}
            # A copy has new times, but the likeliest edit still shows.
            if PANEL in checksums and (folder / PANEL).read_text("utf-8").splitlines() != _panel(report):
                checksums[PANEL] = ""
            return cls(report["command"], checksums)
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def write(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self), indent=1) + "\n", "utf-8")

    def matches(self, path: Path) -> bool:
        return path.is_file() and self.files.get(path.name) == _checksum(path)


def _panel(report: dict[str, Any]) -> list[str]:
    return [gene["gene"] for gene in report["genes"]]


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
