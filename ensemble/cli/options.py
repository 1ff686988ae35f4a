"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from ensemble.data.reading.options import ReadOptions, flag

Workers = Annotated[int | None, typer.Option(min=1, help="Cores to use in all.  [default: all]")]
Memory = Annotated[float | None, typer.Option(help="GiB to use on each machine.  [default: what is free]")]
Address = Annotated[
    str | None, typer.Option(help="Train on the Ray cluster at this host:port, or `local`.  [default: RAY_ADDRESS]")
]
Titles = Annotated[Path | None, typer.Option(help="A file of items and their titles.")]
ModelFolder = Annotated[Path, typer.Argument(metavar="DIR", help="From fit, run or Model.save.")]

_TYPES = {"header": bool, "matrix": bool, "events": bool, "unrated": float, "scale": tuple[float, float]}


def with_read_options(*names: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Replace a command's parameter `options` by a flag for each of these read options, or for all."""
    fields = {
        name: field
        for name, field in ReadOptions.model_fields.items()
        if name in names or not (names or name == "title")
    }

    def parameter(name: str) -> inspect.Parameter:
        kind: Any = _TYPES.get(name, str)
        spelling = flag(name) + (f"/--no-{name}" if kind is bool else "")
        annotation = Annotated[kind | None, typer.Option(spelling, help=fields[name].description)]
        return inspect.Parameter(f"read_{name}", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def call(**arguments: Any) -> None:
            given = {name: arguments.pop(f"read_{name}") for name in fields}
            command(**arguments, options={name: value for name, value in given.items() if value is not None})

        own = [p for p in inspect.signature(command).parameters.values() if p.name != "options"]
        parameters = [*own, *map(parameter, fields)]
        call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        call.__annotations__ = {p.name: p.annotation for p in parameters}
        return call

    return decorate
