"""One of Netflix's files by itself, as the columns of a table. Messages call it by `name`, since it may be a copy."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ensemble.data.netflix.parsing import PROBE, QUALIFYING, TRAINING, opened, read_blocks, read_titles
from ensemble.errors import InputError


@contextmanager
def _calling_it(path: Path, name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(str(error).replace(str(path), name)) from None


def block_columns(path: Path, name: str) -> dict[str, Any]:
    """A training file, qualifying.txt or probe.txt, which the commas of the first row tell apart."""
    with _calling_it(path, name), opened(path) as file:
        file.readline()
        form = {0: PROBE, 1: QUALIFYING}.get(file.readline().count(b","), TRAINING)
        blocks = read_blocks([path], form)
    columns: dict[str, Any] = {"user": blocks.numbers, "item": blocks.by_row(blocks.movies)}
    if form.stars:
        columns["rating"] = blocks.marks
    if form.date:
        columns["time"] = blocks.times
    return columns


def title_columns(path: Path, name: str) -> dict[str, Any]:
    """movie_titles.txt, once it is in UTF-8."""
    with _calling_it(path, name):
        titles = read_titles(path, "utf-8")
    return {"item": list(titles), "title": list(titles.values())}
