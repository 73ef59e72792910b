"""Where a command writes. Results appear whole or not at all.

One rule holds for every command, even with --force: it never replaces one of its inputs, a file that genepanel did
not write, a file that was changed since, or the results of another command.
"""

import os
import re
import secrets
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from genepanel.cleanup import cleaning_up, uninterrupted
from genepanel.errors import GenepanelError, listing
from genepanel.output.manifest import MANIFEST, Manifest

Content = bytes | Callable[[Path], None]
"""A file that is too large for memory is given as the function that writes it."""


@dataclass(frozen=True)
class Destination:
    path: Path
    command: str
    force: bool
    inputs: Sequence[Path]

    def _check_replaceable(self, existing: Sequence[Path], earlier: Manifest | None) -> None:
        out, remedy = f"--out {self.path}", "Choose another --out."
        if read := [path for path in existing if self._is_input(path)]:
            raise GenepanelError(f"{out} would replace {read[0]}, which is an input of this command. {remedy}")
        if not self.force:
            raise GenepanelError(f"{out} already exists. Choose another, or give --force to replace it.")
        if earlier and existing and earlier.command != self.command:
            raise GenepanelError(f"{out} holds the results of another command, genepanel {earlier.command}. {remedy}")
        if foreign := [path for path in existing if not earlier or path.name not in earlier.files]:
            raise GenepanelError(f"{out} would replace {listing(foreign)}, which genepanel did not write. {remedy}")
        if changed := [path for path in existing if earlier and not earlier.matches(path)]:
            raise GenepanelError(
                f"{out} would replace {listing(changed)}, which changed after genepanel wrote it. {remedy}"
            )

    def _is_input(self, path: Path) -> bool:
        return path.exists() and any(source.exists() and source.samefile(path) for source in self.inputs)

    def _check_writable(self) -> None:
        nearest = next(path for path in (self.path, *self.path.absolute().parents) if path.exists())
        with _staging(nearest.parent if nearest == self.path and not nearest.is_dir() else nearest):
            pass

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise GenepanelError(f"cannot write to {self.path}: {cause}. Choose another --out.") from error


class OutputFolder(Destination):
    def check(self, names: Collection[str]) -> None:
        """Raise now, before the long work, whatever writing these files would raise later."""
        with self._explained():
            if os.path.lexists(self.path) and not self.path.is_dir():
                raise GenepanelError(f"--out {self.path} is a file. Give a folder.")
            if self.path.is_dir() and any(self.path.iterdir()):
                earlier = self._manifest()
                self._check_replaceable(self._existing(names, earlier), earlier)
            self._check_writable()

    def write(self, files: Mapping[str, Content]) -> None:
        self.check(files)
        with self._explained():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            replacing = self.path.is_dir()
            with _staging(self.path if replacing else self.path.parent) as staging:
                for name, content in files.items():
                    if callable(content):
                        content(staging / name)
                    else:
                        (staging / name).write_bytes(content)
                Manifest.of(self.command, [staging / name for name in files]).write(staging / MANIFEST)
                if replacing:
                    self._replace_files(staging, [*files, MANIFEST])
                else:
                    staging.rename(self.path)

    def _replace_files(self, staging: Path, names: Collection[str]) -> None:
        outdated = [path for path in self._existing((), self._manifest()) if path.name not in names]
        with uninterrupted():
            for path in outdated:
                path.unlink()
            for name in names:
                (staging / name).replace(self.path / name)

    def _manifest(self) -> Manifest | None:
        return Manifest.read(self.path / MANIFEST) or Manifest.from_report(self.path)

    def _existing(self, names: Collection[str], earlier: Manifest | None) -> list[Path]:
        """The files that writing would replace or remove."""
        touched = {*names, *(earlier.files if earlier else ())}
        return sorted(path for path in self.path.iterdir() if path.name in touched)

    def _is_input(self, path: Path) -> bool:
        """A run is given as its folder."""
        return super()._is_input(path) or super()._is_input(self.path)


class OutputFile(Destination):
    def check(self) -> None:
        """Raise now, before the long work, whatever writing would raise later."""
        with self._explained():
            if os.path.lexists(self.path):
                self._check_replaceable([self.path], Manifest.read(self._manifest_path))
            self._check_writable()

    def write(self, writer: Callable[[Path], None]) -> None:
        with self._explained():
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with _staging(self.path.parent) as staging:
                writer(staging / self.path.name)
                Manifest.of(self.command, [staging / self.path.name]).write(staging / MANIFEST)
                self.check()
                with uninterrupted():
                    (staging / self.path.name).replace(self.path)
                    (staging / MANIFEST).replace(self._manifest_path)

    @property
    def _manifest_path(self) -> Path:
        return self.path.with_name(f".{self.path.name}.{MANIFEST}")


def fresh_name(*parts: str) -> Path:
    stem = "-".join(re.sub(r"[^\w.-]+", "_", part).strip("._-") or "data" for part in parts)
    paths = (Path(stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(path for path in paths if not os.path.lexists(path))


@contextmanager
def _staging(parent: Path) -> Iterator[Path]:
    staging = parent / f".genepanel-{secrets.token_hex(6)}"
    with cleaning_up(lambda: shutil.rmtree(staging, ignore_errors=True)):
        staging.mkdir()  # unlike mkdtemp, this gives the folder the user's usual permissions
        yield staging
