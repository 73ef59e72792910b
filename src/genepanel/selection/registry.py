"""The methods by name, and how --set configures them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

from genepanel.errors import UsageError, listing, suggestion
from genepanel.options import PLANNING_OPTIONS, SearchOptions, flag, validated
from genepanel.selection.protocol import Selector

if TYPE_CHECKING:
    from genepanel.selection.protocol import Selector


METHODS = {
    "forward-rae": "forward_rae.ForwardRae",
    "markers": "markers.Markers",
    "bernoulli-rae": "bernoulli_rae.BernoulliRae",
    "gaussian-rae": "gaussian_rae.GaussianRae",
    "u-fs-elm": "u_fs_elm.UFsElm",
    "greedy": "greedy.Greedy",
    "variance": "variance.Variance",
    "leverage": "leverage.Leverage",
    "jolliffe": "jolliffe.Jolliffe",
    "pfs": "pfs.Pfs",
    "laplacian": "laplacian.Laplacian",
    "mcfs": "mcfs.Mcfs",
    "udfs": "udfs.Udfs",
    "aefs": "aefs.Aefs",
    "rsr": "rsr.Rsr",
    "u-tsfs": "u_tsfs.UTsfs",
    "random": "random.Random",
}


def selector_class(method: str) -> "type[Selector]":
    if method not in METHODS:
        raise UsageError(f"--method {method} is unknown. {suggestion(method, METHODS)}")
    module, name = METHODS[method].split(".")
    return getattr(import_module(f"genepanel.selection.methods.{module}"), name)


@dataclass(frozen=True)
class Method:
    name: str
    selector: Selector
    label_weight: float


def configure(names: Sequence[str], options: SearchOptions, lists: Collection[str]) -> list[Method]:
    """`lists` names the options that hold gene lists."""
    classes = {name: selector_class(name) for name in names}
    settings = _parse_settings(options.set, classes)
    if options.label_weight and not (options.labels or options.condition):
        raise UsageError("--label-weight needs --labels.")
    if options.label_weight and all(kind.labels == "never" for kind in classes.values()):
        raise UsageError(
            f"--method {','.join(names)} cannot use labels. Remove --label-weight, or choose a method that can."
        )
    asked = [flag(name) for name in PLANNING_OPTIONS if getattr(options, name) or name in lists]
    if asked and (unable := [name for name, kind in classes.items() if not kind.plans]):
        raise UsageError(f"{listing(unable)} does not support {' or '.join(asked)}. Use --method forward-rae.")
    for name in ("type_weight", "target_type"):
        if getattr(options, name) and options.label_weight == 0:
            raise UsageError(f"{flag(name)} has no effect at --label-weight 0. Remove one of the two options.")
    return [_configure(name, kind, settings[name], options) for name, kind in classes.items()]


def settings_of(kind: type[Selector]) -> list[str]:
    return [name for name in kind.model_fields if name != "recipe"]


def _configure(name: str, kind: type[Selector], settings: dict[str, str], options: SearchOptions) -> Method:
    recipe = {"recipe": options.recipe} if "recipe" in kind.model_fields else {}
    selector = validated(kind, settings | recipe, lambda setting: f"--set {name}.{setting}")
    if not options.labels and kind.labels == "required":
        raise UsageError(f"--method {name} needs --labels.")
    if not (options.labels or (options.condition and kind.plans)) or kind.labels == "never":
        return Method(name, selector, 0)
    if kind.labels == "required":
        return Method(name, selector, 1)
    weight = float(kind.labels == "default") if options.label_weight is None else options.label_weight
    return Method(name, selector, weight)


def _parse_settings(assignments: Sequence[str], classes: dict[str, type[Selector]]) -> dict[str, dict[str, str]]:
    """A setting without a method goes to every method that has it."""
    settings: dict[str, dict[str, str]] = {name: {} for name in classes}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"--set {assignment} must be NAME=VALUE. `genepanel methods` lists the names.")
        method, _, setting = key.strip().lower().rpartition(".")
        setting = setting.replace("-", "_")
        if method and method not in classes:
            raise UsageError(f"--set {assignment} is for {method}, which is not being run.")
        known = {name: settings_of(classes[name]) for name in ([method] if method else classes)}
        takers = [name for name, fields in known.items() if setting in fields]
        if not takers:
            choices = sorted({field for fields in known.values() for field in fields})
            raise UsageError(f"--set {setting} is not a setting of {', '.join(known)}. {suggestion(setting, choices)}")
        for name in takers:
            settings[name][setting] = value.strip()
    return settings
