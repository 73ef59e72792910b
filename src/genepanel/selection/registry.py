"""Every method by name. A module is imported only when its method is used."""

from importlib import import_module
from typing import TYPE_CHECKING

from genepanel.errors import UsageError, suggestion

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
