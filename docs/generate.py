"""Write the parts of the manual that come from the code. Run `python docs/generate.py` after changing that code.

A page marks such a part with two comments, and whatever lies between them is replaced:

    <!-- generated: members members.sgd -->
    <!-- end generated -->

The first word after the colon names one of `SECTIONS`, and the others are its arguments.
"""

import inspect
import json
import re
import textwrap
import types
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from typer.models import ArgumentInfo

from ensemble.cli import app
from members.registry import BUILT_IN, Entry

DOCS = Path(__file__).parent

_MARKED = re.compile(r"(<!-- generated: (.*?) -->\n).*?(<!-- end generated -->)", re.DOTALL)
_LIMITS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below", "multiple_of": "a multiple of"}
_KINDS = {int: "whole number", float: "number", bool: "`true` or `false`", str: "text", datetime: "date"}
_SECTION_HEADING = re.compile(r"^(Args|Attributes|Returns|Raises|Example):\n", re.MULTILINE)
_INTERNAL_METHODS = {"answer", "list_columns"}  # for the command's use, though they have docstrings
_LANGUAGES = {".py": "python", ".yaml": "yaml"}


def table(headings: list[str], rows: Iterable[list[str]]) -> str:
    """A Markdown table."""
    lines = []
    for cells in [headings, ["---"] * len(headings), *rows]:
        escaped = [cell.replace("|", "\\|") for cell in cells]
        lines.append(f"| {' | '.join(escaped)} |")
    return "\n".join(lines)


def _docstring_section(heading: str, body: str) -> str:
    body = textwrap.dedent(body).strip()
    if heading == "Example":
        return "```pycon\n" + body.replace("  # doctest: +SKIP", "") + "\n```"
    if heading == "Returns":
        return f"**Returns:** {' '.join(body.split())}"
    rows = []
    for entry in re.split(r"\n(?! )", body):
        name, _, meaning = entry.partition(": ")
        rows.append([f"`{name}`", " ".join(meaning.split())])
    return table([{"Args": "Argument", "Attributes": "Attribute", "Raises": "Error"}[heading], "Meaning"], rows)


def prose(described: object) -> str:
    """A docstring in Google's style, as Markdown. Indented paragraphs, which hold equations, are set as they are."""
    opening, *sections = _SECTION_HEADING.split(inspect.cleandoc(described.__doc__ or ""))
    parts = []
    for paragraph in opening.strip().split("\n\n"):
        is_indented = paragraph.startswith("    ")
        parts.append(f"```text\n{textwrap.dedent(paragraph)}\n```" if is_indented else paragraph)
    parts += map(_docstring_section, sections[::2], sections[1::2])
    return "\n\n".join(parts)


# Settings and the keys of experiments


def _as_yaml(value: Any) -> str:
    """A value as an experiment file would give it. YAML takes 2e-05 for text, so such numbers are written out."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return f"{value:.12f}".rstrip("0").rstrip(".")
    if isinstance(value, tuple):
        return f"[{', '.join(map(_as_yaml, value))}]"
    return json.dumps(value)


def _limits(constraints: Iterable[Any]) -> str:
    found = {}
    for constraint in constraints:
        if isinstance(constraint, FieldInfo):
            return _limits(constraint.metadata)
        found |= {name: getattr(constraint, name) for name in _LIMITS if hasattr(constraint, name)}
    words = []
    if "ge" in found and "le" in found:
        least, most = found.pop("ge"), found.pop("le")
        words.append(f"only {least:,}" if least == most else f"{least:,} to {most:,}")
    words += [f"{_LIMITS[name]} {found[name]:,}" for name in _LIMITS if name in found]
    return "".join(f", {word}" for word in words)


def _allowed(annotation: Any, constraints: Iterable[Any] = ()) -> str:
    """The values that a setting can take, in words."""
    origin = get_origin(annotation)
    parts = get_args(annotation)
    if origin is Annotated:
        return _allowed(parts[0], parts[1:])
    if origin is Literal:
        return ", ".join(f"`{choice}`" for choice in parts)
    if origin is tuple:
        return "list of numbers" if Ellipsis in parts else f"list of {len(parts)} numbers"
    if origin in (Union, types.UnionType):
        needless = {types.NoneType, int} if float in parts else {types.NoneType}
        return "; or ".join(_allowed(part, constraints) for part in parts if part not in needless)
    if origin is list:
        return "list"
    if origin is dict or issubclass(annotation, BaseModel):
        return "mapping"
    return _KINDS[annotation] + _limits(constraints)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, "", [], {}):
        return "not set"
    return f"`{_as_yaml(field.default)}`"


def settings_rows(settings_class: type[BaseModel]) -> list[list[str]]:
    """For each setting: its name, its default, the values that it can take and what it means."""
    rows = []
    for name, field in settings_class.model_fields.items():
        if not field.description:
            raise ValueError(f"{settings_class.__name__}.{name} has no description")
        rows.append([f"`{name}`", _default(field), _allowed(field.annotation, field.metadata), field.description])
    return rows


def keys(name: str, *bases: str) -> str:
    """The table of the keys of a class such as `ensemble.data.splits:SplitSpec`, less those of some of its bases."""
    inherited = {f"`{key}`" for base in bases for key in resolve_name(base).model_fields}
    rows = [row for row in settings_rows(resolve_name(name)) if row[0] not in inherited]
    return table(["Key", "Default", "Values", "Meaning"], rows)


# Members


def _names_table(entries: list[Entry]) -> str:
    rows = []
    for entry in entries:
        settings = ", ".join(f"`{name}: {_as_yaml(value)}`" for name, value in entry.published.items())
        rows.append([f"`{entry.name}`", settings or "the defaults"])
    return table(["Name", "Stands for"], rows)


def _main_entry(entries: list[Entry]) -> Entry:
    """The name that stands for a class at its defaults."""
    return min(entries, key=lambda entry: len(entry.published))


def _settings_text(entry: Entry, earlier: list[Entry]) -> str:
    """A member's table of settings, less the rows that it shares with one that is higher up the page."""
    settings_class = entry.member_class.settings_class
    rows = settings_rows(settings_class)
    headings = ["Setting", "Default", "Values", "Meaning"]
    if not rows:
        return "It has no settings."
    for other in earlier:
        shared = settings_rows(other.member_class.settings_class)
        if shared and issubclass(settings_class, other.member_class.settings_class):
            own = [row for row in rows if row not in shared]
            if not own:
                return f"It has the settings of `{other.name}`."
            return f"It has the settings of `{other.name}`, with these added or changed.\n\n{table(headings, own)}"
    return table(headings, rows)


def members(package: str) -> str:
    """Each registered member class of a package: its docstring, its settings and its names."""
    by_class: dict[str, list[Entry]] = {}
    for entry in BUILT_IN:
        if entry.path.startswith(f"{package}."):
            by_class.setdefault(entry.path, []).append(entry)
    parts = []
    earlier: list[Entry] = []
    for entries in by_class.values():
        main = _main_entry(entries)
        parts += [f"## `{main.name}`", prose(main.member_class), _settings_text(main, earlier)]
        if len(entries) > 1 or main.published:
            parts += ["These names stand for it with other defaults.", _names_table(entries)]
        earlier.append(main)
    return "\n\n".join(parts)


# Python


def _signature(call: Callable[..., Any]) -> str:
    """Without `self` and the annotations, since the table of arguments says more."""
    parameters = [one for one in inspect.signature(call).parameters.values() if one.name != "self"]
    return str(inspect.Signature([one.replace(annotation=one.empty) for one in parameters]))


def _call_text(heading: str, name: str, call: Callable[..., Any]) -> str:
    return f"{heading} `{name}`\n\n```text\n{name}{_signature(call)}\n```\n\n{prose(call)}"


def calls(*names: str) -> str:
    """The reference of some functions, or of classes that users make, such as `ensemble.fit`."""
    return "\n\n".join(_call_text("###", name, resolve_name(name)) for name in names)


def methods(name: str) -> str:
    """The reference of a class whose objects users are given, with its documented methods and properties."""
    described = resolve_name(name)
    parts = [prose(described)]
    for owner in reversed(described.__mro__[:-1]):
        for method, definition in vars(owner).items():
            if method.startswith("_") or method in _INTERNAL_METHODS:
                continue
            label = f"{described.__name__}.{method}"
            if isinstance(definition, property) and definition.__doc__:
                parts.append(f"### `{label}`\n\n{prose(definition)}")
            elif isinstance(definition, types.FunctionType | classmethod) and getattr(described, method).__doc__:
                parts.append(_call_text("###", label, getattr(described, method)))
    return "\n\n".join(parts)


# Commands


def _option_row(parameter: inspect.Parameter) -> list[str]:
    """How an argument or an option is spelled, and what it means. Typer reads the same annotation."""
    if get_origin(parameter.annotation) is not Annotated or not get_args(parameter.annotation)[1].help:
        raise ValueError(f"the parameter {parameter.name} of a command has no help")
    kind, declared = get_args(parameter.annotation)
    meaning = re.sub(r"\s*\[default: (.*)\]", r" Default: \1.", declared.help).strip()
    meaning = re.sub(r"\S*<.*>\S*[^.\s]|\S*<.*>", r"`\g<0>`", meaning)  # or Markdown would hide what is in brackets
    if isinstance(declared, ArgumentInfo):
        return [f"`{declared.metavar or parameter.name.upper()}`", meaning]

    flags = [flag for flag in (declared.default, *declared.param_decls) if isinstance(flag, str)]
    spelling = ", ".join(flags) or f"--{parameter.name.replace('_', '-')}"
    for possible in (kind, *get_args(kind)):
        if get_origin(possible) is Literal:
            meaning += f" One of {_allowed(possible)}."
    if parameter.default is parameter.empty:
        meaning += " Required."
    elif parameter.default is not None and parameter.default is not False:
        meaning += f" Default: `{parameter.default}`."
    return [f"`{spelling} {declared.metavar}`" if declared.metavar else f"`{spelling}`", meaning]


def commands() -> str:
    """Each command with its arguments and options. The options for reading are listed once, at the end."""
    parts = []
    reading: dict[str, list[str]] = {}
    for command in app.registered_commands:
        rows = []
        own_reading = []
        for parameter in inspect.signature(command.callback).parameters.values():
            row = _option_row(parameter)
            if parameter.name.startswith("read_"):
                reading[row[0]] = row
                own_reading.append(row[0])
            else:
                rows.append(row)
        parts += [f"## `ensemble {command.callback.__name__}`", prose(command.callback)]
        parts.append(table(["Argument or option", "Meaning"], rows))
        if own_reading == list(reading):
            parts.append("It also takes all the [options for reading](#options-for-reading).")
        elif own_reading:
            parts.append(f"It also takes these [options for reading](#options-for-reading): {', '.join(own_reading)}.")
    return "\n\n".join([*parts, "## Options for reading", table(["Option", "Meaning"], reading.values())])


def file(path: str) -> str:
    """A whole file of the project, such as `examples/serve.py`."""
    source = DOCS.parent / path
    return f"```{_LANGUAGES[source.suffix]}\n{source.read_text('utf-8')}```"


SECTIONS: dict[str, Callable[..., str]] = {
    section.__name__: section for section in (keys, members, calls, methods, commands, file)
}


def current(page: str) -> str:
    """A page's text, with its marked parts made anew."""

    def remake(marked: re.Match[str]) -> str:
        opening, words, closing = marked.groups()
        section, *arguments = words.split()
        return f"{opening}\n{SECTIONS[section](*arguments)}\n\n{closing}"

    return _MARKED.sub(remake, page)


if __name__ == "__main__":
    for path in sorted(DOCS.rglob("*.md")):
        path.write_text(current(path.read_text("utf-8")), "utf-8", newline="\n")
