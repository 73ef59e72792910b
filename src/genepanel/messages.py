"""How the core tells its caller what is happening, without printing."""

from collections.abc import Callable
from dataclasses import dataclass, field

Progress = Callable[[str, float], None]
"""Called with the name of a stage and the share of it that is done."""


def no_progress(stage: str, share: float) -> None:
    """The default callback."""


@dataclass
class Messages:
    """Notes say what was done. Warnings may change the user's decision."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
