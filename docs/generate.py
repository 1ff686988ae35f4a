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
from pathlib import Path
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from members.contract import Settings
from members.registry import BUILT_IN, Entry

DOCS = Path(__file__).parent

_MARKED = re.compile(r"(<!-- generated: (.*?) -->\n).*?(<!-- end generated -->)", re.DOTALL)
_LIMITS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below", "multiple_of": "a multiple of"}
_KINDS = {int: "whole number", float: "number", bool: "`true` or `false`", str: "text"}


def table(headings: list[str], rows: Iterable[list[str]]) -> str:
    """A Markdown table."""
    lines = []
    for cells in [headings, ["---"] * len(headings), *rows]:
        escaped = [cell.replace("|", "\\|") for cell in cells]
        lines.append(f"| {' | '.join(escaped)} |")
    return "\n".join(lines)


def prose(described: object) -> str:
    """A docstring as Markdown. Its indented paragraphs, which hold the equations, are set as they are."""
    paragraphs = []
    for paragraph in inspect.cleandoc(described.__doc__ or "").split("\n\n"):
        is_indented = paragraph.startswith("    ")
        paragraphs.append(f"```text\n{textwrap.dedent(paragraph)}\n```" if is_indented else paragraph)
    return "\n\n".join(paragraphs)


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
        words.append(f"{found.pop('ge'):,} to {found.pop('le'):,}")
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
    return _KINDS[annotation] + _limits(constraints)


def settings_rows(settings_class: type[Settings]) -> list[list[str]]:
    """For each setting: its name, its default, the values that it can take and what it means."""
    rows = []
    for name, field in settings_class.model_fields.items():
        if not field.description:
            raise ValueError(f"{settings_class.__name__}.{name} has no description")
        default = "not set" if field.default is None else f"`{_as_yaml(field.default)}`"
        rows.append([f"`{name}`", default, _allowed(field.annotation, field.metadata), field.description])
    return rows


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


SECTIONS: dict[str, Callable[..., str]] = {"members": members}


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
