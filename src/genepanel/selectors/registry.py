"""Every method by name. A module is imported only when its method is used."""

from importlib import import_module
from typing import TYPE_CHECKING

from genepanel.errors import UsageError, suggestion

if TYPE_CHECKING:
    from genepanel.selectors.protocol import Selector

METHODS = {
    "forward-rae": "forward_rae.ForwardRae",
    "bernoulli-rae": "bernoulli_rae.BernoulliRae",
    "gaussian-rae": "gaussian_rae.GaussianRae",
    "greedy": "greedy.Greedy",
    "variance": "variance.Variance",
    "random": "random.Random",
}


def selector_class(method: str) -> "type[Selector]":
    if method not in METHODS:
        raise UsageError(f"--method {method} is unknown. {suggestion(method, METHODS)}")
    module, name = METHODS[method].split(".")
    return getattr(import_module(f"genepanel.selectors.{module}"), name)
