"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from ensemble.data.reading.options import Input, ReadOptions, flag
from ensemble.errors import InputError

Workers = Annotated[int | None, typer.Option(min=1, help="Cores to use in all.  [default: all]")]
Memory = Annotated[float | None, typer.Option(help="GiB to use on each machine.  [default: what is free]")]
Address = Annotated[
    str | None, typer.Option(help="Train on the Ray cluster at this host:port, or `local`.  [default: RAY_ADDRESS]")
]
Titles = Annotated[Path | None, typer.Option(help="A file of items and their titles.")]
ItemAttributes = Annotated[Path | None, typer.Option(help="A table about the items, such as genres or descriptions.")]
UserAttributes = Annotated[Path | None, typer.Option(help="A table about the users, such as age or country.")]
AllowCode = Annotated[bool, typer.Option("--allow-code", help="Run the Python code of models of your own.")]
ModelFolder = Annotated[Path, typer.Argument(metavar="DIR", help="From fit, run or Model.save.")]

Command = Callable[..., None]

_TYPES = {"header": bool, "matrix": bool, "events": bool, "unrated": float, "scale": tuple[float, float]}
_FURTHER_INPUTS = ("titles", "unrated_pairs", "items", "exclude", "item_attributes", "user_attributes")


def _optional(name: str, kind: Any, option: Any) -> inspect.Parameter:
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _with_parameters(call: Command, parameters: list[inspect.Parameter]) -> Command:
    """Typer makes its flags from a function's signature."""
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


def with_read_options(*names: str) -> Callable[[Command], Command]:
    """Replace a command's parameter `options` by a flag for each of these read options, or for all."""
    names = names or tuple(name for name in ReadOptions.model_fields if name not in ("title", "kinds"))
    flags = []
    for name in names:
        kind = _TYPES.get(name, str)
        spelling = f"{flag(name)}/--no-{name}" if kind is bool else flag(name)
        option = typer.Option(spelling, help=ReadOptions.model_fields[name].description)
        flags.append(_optional(f"read_{name}", kind, option))

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def call(**arguments: Any) -> None:
            given = {name: arguments.pop(f"read_{name}") for name in names}
            command(**arguments, options={name: value for name, value in given.items() if value is not None})

        own = [parameter for parameter in inspect.signature(command).parameters.values() if parameter.name != "options"]
        return _with_parameters(call, own + flags)

    return decorate


def _input(path: Path | None, settings: list[str], argument: str) -> Input:
    if path is None:
        raise InputError(f"{argument}-option needs {argument}")
    options = {}
    for setting in settings:
        name, has_value, value = setting.partition("=")
        if not has_value:
            raise InputError(f"{argument}-option takes NAME=VALUE, such as encoding=cp1251, not {setting!r}")
        options[name.replace("-", "_")] = value
    return Input(path, **options)


def with_input_options(command: Command) -> Command:
    """Give each further file of a command, such as `--titles`, a flag `--titles-option` that makes it an `Input`."""
    own = list(inspect.signature(command).parameters.values())
    inputs = {
        parameter.name: f"--{parameter.name.replace('_', '-')}"
        for parameter in own
        if parameter.name in _FURTHER_INPUTS and get_args(parameter.annotation)[0] == Path | None
    }
    flags = []
    for name, argument in inputs.items():
        option = typer.Option(metavar="NAME=VALUE", help=f"How to read {argument}, such as item=2; may be repeated.")
        flags.append(_optional(f"{name}_option", list[str], option))

    @functools.wraps(command)
    def call(**arguments: Any) -> None:
        for name, argument in inputs.items():
            if settings := arguments.pop(f"{name}_option"):
                arguments[name] = _input(arguments[name], settings, argument)
        command(**arguments)

    return _with_parameters(call, own + flags)
