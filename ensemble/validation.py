"""Turns what pydantic finds into messages that name the key and the remedy."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import BaseModel, ValidationError

from ensemble.errors import InputError


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about a word that is not among the known ones."""
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    if close:
        return f"; did you mean {by_lower_case[close[0]]!r}?"
    return f"; choose from {', '.join(by_lower_case.values())}" if 0 < len(by_lower_case) <= 30 else ""


def _keys_of(schema: type[BaseModel]) -> set[str]:
    described = schema.model_json_schema()
    return {key for part in [described, *described.get("$defs", {}).values()] for key in part.get("properties", {})}


def _describe(problem: Any, schema: type[BaseModel], within: str) -> str:
    path = [
        str(part)
        for part in problem["loc"]
        if "[" not in str(part) and part not in ("int", "float", "str", "constrained-int", "constrained-float")
    ]
    key = ".".join([within, *path] if within else path)
    if problem["type"] == "extra_forbidden":
        return f"unknown key {key}{suggestion(path[-1], sorted(_keys_of(schema)))}"
    if problem["type"] == "missing":
        return f"the key {key} is missing"
    if problem["type"] == "value_error":
        return f"{key}: {problem['ctx']['error']}".removeprefix(": ")
    wanted = (
        "should be keys with values"
        if problem["type"] in ("model_type", "dict_type")
        else problem["msg"].removeprefix("Input ")
    )
    return f"{key} {wanted[0].lower()}{wanted[1:]}, not {str(problem['input'])[:60]!r}".strip()


@contextmanager
def checking(schema: type[BaseModel], within: str = "") -> Iterator[None]:
    """Around the validation of `schema`, which stands under the key `within`."""
    try:
        yield
    except ValidationError as error:
        problems = {problem["loc"][:1] if within else problem["loc"]: problem for problem in reversed(error.errors())}
        messages = dict.fromkeys(_describe(problem, schema, within) for problem in reversed(problems.values()))
        raise InputError("; ".join(list(messages)[:5])) from None


@contextmanager
def naming(source: object) -> Iterator[None]:
    """Put the file's name before any complaint about it."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source}: {error}") from None
