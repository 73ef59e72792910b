"""Design gene panels for FISH from a single-cell or microarray reference."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from genepanel.errors import GenepanelError, GenepanelWarning

if TYPE_CHECKING:
    from genepanel.api.annotate import annotate
    from genepanel.api.compare import compare
    from genepanel.api.evaluate import evaluate
    from genepanel.api.example import example
    from genepanel.api.explain import explain
    from genepanel.api.export import export
    from genepanel.api.impute import impute
    from genepanel.api.inspect import inspect
    from genepanel.api.methods import methods
    from genepanel.api.probes import probes
    from genepanel.api.replace import replace
    from genepanel.api.revise import revise
    from genepanel.api.select import select
    from genepanel.estimator import PanelSelector

__version__ = "0.3.0"
__all__ = [
    "GenepanelError",
    "GenepanelWarning",
    "PanelSelector",
    "annotate",
    "compare",
    "evaluate",
    "example",
    "explain",
    "export",
    "impute",
    "inspect",
    "methods",
    "probes",
    "replace",
    "revise",
    "select",
]

# `genepanel.probes` is the function. Python binds a package of that name here only when it is first imported.
import_module("genepanel.probes")
del globals()["probes"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that `genepanel --help` does not wait for torch."""
    if name not in __all__:
        raise AttributeError(f"module 'genepanel' has no attribute {name!r}")
    return getattr(import_module("genepanel.estimator" if name == "PanelSelector" else f"genepanel.api.{name}"), name)
