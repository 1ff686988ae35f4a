"""The commands that use a saved model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ensemble.cli.options import ModelFolder, Titles, with_read_options
from ensemble.cli.output import write_csv
from ensemble.errors import InputError

if TYPE_CHECKING:
    from ensemble.serving.model import Model

Count = Annotated[int, typer.Option("-n", "--count", min=1, help="How many to list.")]

_ENTRIES_AT_ONCE = 2**19


def _load(folder: Path, titles: Path | None = None) -> "Model":
    from ensemble.serving.saving import load

    return load(folder).with_titles(titles) if titles else load(folder)


@with_read_options("user", "item", "time", "separator", "date_format", "encoding", "sheet", "header")
def predict(
    folder: ModelFolder,
    pairs: Annotated[Path, typer.Argument(help="A file of user, item and perhaps time; - for stdin.")],
    interval: Annotated[
        float | None, typer.Option(help="Add lower and upper bounds at this level, such as 0.9.")
    ] = None,
    *,
    options: dict[str, Any],
) -> None:
    """Predict ratings, as CSV, in the order asked."""
    from ensemble.data.opening import read_options
    from ensemble.data.reading import read_queries

    model, queries = _load(folder), read_queries(pairs, read_options(options))
    ids = {"user": queries.user_ids.texts(queries.pairs.users), "item": queries.item_ids.texts(queries.pairs.items)}
    write_csv(ids | dict(zip(("prediction", "lower", "upper"), model.answer(queries, interval), strict=False)))


@with_read_options()
def recommend(
    folder: ModelFolder,
    user: Annotated[list[str] | None, typer.Option(help="A user's id; may be repeated.")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="For every user.")] = False,
    ratings: Annotated[Path | None, typer.Option(help="New ratings to fold in; alone, for the users in it.")] = None,
    count: Count = 10,
    items: Annotated[Path | None, typer.Option(help="Candidates: a file with an item id on each line.")] = None,
    order: Annotated[
        Literal["likely", "rating"], typer.Option(help="likely also weighs the chance of a pick.")
    ] = "likely",
    titles: Titles = None,
    *,
    options: dict[str, Any],
) -> None:
    """List the best unrated items for users, as CSV."""
    from ensemble.api import read
    from ensemble.data.reading import read_selection

    if (user and everyone) or not (user or everyone or ratings):
        raise InputError("say for whom: --user ID, --all or --ratings FILE")
    model, users = _load(folder, titles), user or []
    if ratings:
        new = read(ratings, **options)
        model, users = model.with_ratings(new), users or list(new.user_ids.ids)
    users = model.users if everyone else users
    selection = items and read_selection(items, model.item_ids)
    candidates = getattr(selection, "item_ids", selection).ids if items else None  # type: ignore[union-attr]
    step = max(1, _ENTRIES_AT_ONCE // min(count, len(model.item_ids)))
    for at in range(0, len(users), step):
        write_csv(model.top_items(users[at : at + step], count, items=candidates, order=order), header=at == 0)


def similar(folder: ModelFolder, item: str, count: Count = 10, titles: Titles = None) -> None:
    """List the items most like one, as CSV."""
    table = _load(folder, titles).similar_items(item, count)
    write_csv({str(name): column.to_numpy() for name, column in table.items()})


def explain(
    folder: ModelFolder,
    user: str,
    item: str,
    time: Annotated[str | None, typer.Option(help="A date, or seconds since 1970.")] = None,
    count: Count = 5,
    titles: Titles = None,
) -> None:
    """Show what makes up one prediction."""
    print(_load(folder, titles).explain(user, item, time, count))
