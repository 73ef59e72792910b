"""What every command shares: options made from the option models, and one error handler."""

import inspect
import re
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import typer
from pydantic.fields import FieldInfo
from typer.core import TyperCommand
from typer.models import OptionInfo

from genepanel.cli.console import complain
from genepanel.errors import GenepanelError, GenepanelWarning, UsageError, listing
from genepanel.options import Options, flag

Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="No progress or summary. Warnings still show.")]
Force = Annotated[bool, typer.Option("--force", help="Replace unchanged results of this command in --out.")]
Debug = Annotated[bool, typer.Option("--debug", help="Show the traceback of an error.")]
References = Annotated[list[Path], typer.Argument(help="One reference or several to join, or - for stdin.")]
MovedData = Annotated[list[Path] | None, typer.Option("--data", help="Where the data of the run folder is now.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

Command = Callable[..., None]
LIST_FLAGS = ("--drop", "--add", "--transcripts", "--primers")


class ListsCommand(TyperCommand):
    """Lets `--drop A B` stand for `--drop A --drop B`, once the first argument has been given."""

    def parse_args(self, context: Any, args: list[str]) -> list[str]:
        # With one argument, no value after these options can be a second one.
        if not args or re.match("-.", args[0]) or sum(one.param_type_name == "argument" for one in self.params) > 1:
            return super().parse_args(context, args)
        spelled_out, option = [], ""
        for before, argument in pairwise(["", *args]):
            if argument.startswith("-"):
                option = argument if argument in LIST_FLAGS else ""
            elif option and before != option:
                spelled_out.append(option)
            spelled_out.append(argument)
        return super().parse_args(context, spelled_out)


def command(model: type[Options] = Options, main: Sequence[str] = ()) -> Callable[[Command], Command]:
    """Give a function an option for each field of the model. It gets those that the user set as `given`.

    `main` names the fields that most users need. --help shows them first.
    """

    def decorate(function: Command) -> Command:
        own = inspect.signature(function).parameters
        keyword = inspect.Parameter.KEYWORD_ONLY
        parameters = [
            inspect.Parameter("context", keyword, annotation=typer.Context),
            *(_option(name, model.model_fields[name], None) for name in main),
            *(parameter.replace(kind=keyword) for name, parameter in own.items() if name != "given"),
            inspect.Parameter("debug", keyword, default=False, annotation=Debug),
        ]
        for group in model.__mro__:
            for name in inspect.get_annotations(group):
                if name in model.model_fields and name not in main:
                    parameters.append(_option(name, model.model_fields[name], group.__doc__))
        single_paths = [parameter.name for parameter in parameters if _takes_one_path(parameter)]
        parameters = [_repeatable(one) if one.name in single_paths else one for one in parameters]

        def run(context: typer.Context, debug: bool, **values: Any) -> None:
            with _handled(debug or context.find_root().params.get("debug", False)):
                values |= {name: _only_path(name, values[name]) for name in single_paths}
                fields = {name: values.pop(name) for name in model.model_fields}
                if "given" in own:
                    values["given"] = {name: value for name, value in fields.items() if _was_given(context, name)}
                function(**values)

        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        run.__name__, run.__doc__ = function.__name__, function.__doc__
        return run

    return decorate


def _was_given(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name != "DEFAULT"


def _takes_one_path(parameter: inspect.Parameter) -> bool:
    kind, *details = get_args(parameter.annotation) or [None]
    return kind in (Path, Path | None) and isinstance(details[0], OptionInfo)


def _repeatable(parameter: inspect.Parameter) -> inspect.Parameter:
    """Otherwise the parser would keep only the last of several paths, and `_only_path` could not refuse them."""
    default = [parameter.default] if isinstance(parameter.default, Path) else parameter.default
    option = get_args(parameter.annotation)[1]
    option.metavar = "<path>"
    return parameter.replace(annotation=Annotated[list[Path] | None, option], default=default)


def _only_path(name: str, paths: list[Path] | None) -> Path | None:
    if paths and len(set(paths)) > 1:
        raise UsageError(f"{flag(name)} takes one path, but was given {listing(paths)}. Give it once.")
    return paths[0] if paths else None


def _option(name: str, field: FieldInfo, panel: str | None) -> inspect.Parameter:
    # A switch that is off by default needs no --no- form.
    names = [flag(name)] if field.annotation is bool else []
    option = typer.Option(*names, help=field.description, rich_help_panel=panel)
    default = inspect.Parameter.empty if field.is_required() else field.default
    # The model parses lists, so that they can be written with commas, and a number that may be a word.
    kind: Any = field.annotation
    if get_origin(kind) is list and kind != list[Path]:
        kind = list[str]
    elif name == "k":
        kind = str
    annotation: Any = Annotated[kind, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


@contextmanager
def _handled(debug: bool) -> Iterator[None]:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", GenepanelWarning)  # each command prints them after its summary
            yield
    except KeyboardInterrupt:
        complain("error", "interrupted.")
        raise typer.Exit(130) from None
    except Exception as error:
        if debug:
            traceback.print_exc()
        complain("error", _explain(error))
        raise typer.Exit(2 if isinstance(error, UsageError) else 1) from None


def _explain(error: Exception) -> str:
    if isinstance(error, GenepanelError):
        return str(error)
    if isinstance(error, MemoryError):
        return "out of memory. Use fewer cells or genes, or a machine with more memory. For select, lower --max-cells."
    if isinstance(error, OSError):
        return f"{error.filename or 'input or output failed'}: {error.strerror or error}."
    return f"genepanel failed unexpectedly ({type(error).__name__}: {error}). Run it with --debug, and report this."
