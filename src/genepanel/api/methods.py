"""List the gene selection methods."""

import sys
from typing import NamedTuple

from genepanel.selection.registry import METHODS, selector_class, settings_of


class Setting(NamedTuple):
    default: object
    description: str


class MethodSummary(NamedTuple):
    description: str
    settings: dict[str, Setting]


def methods() -> dict[str, MethodSummary]:
    """Each method by name, with the settings that `set` can change."""
    found = {}
    for name in METHODS:
        kind = selector_class(name)
        fields = {setting: kind.model_fields[setting] for setting in settings_of(kind)}
        about = (sys.modules[kind.__module__].__doc__ or "").partition("\n")[0]
        found[name] = MethodSummary(about, {key: Setting(f.default, f.description or "") for key, f in fields.items()})
    return found
