"""The commands that use a saved model."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ensemble.cli.options import AllowCode, ModelFolder, Titles, with_read_options
from ensemble.cli.output import print_table, write_csv
from ensemble.errors import InputError

if TYPE_CHECKING:
    from ensemble.serving.model import Model

Count = Annotated[int, typer.Option("-n", "--count", min=1, help="How many to list.")]
Item = Annotated[str, typer.Argument(help="The item's id.")]

_ENTRIES_AT_ONCE = 2**19


def _load(folder: Path, allow_code: bool, titles: Path | None = None) -> "Model":
    from ensemble.serving.model import load

    model = load(folder, allow_code=allow_code)
    return model.with_titles(titles) if titles else model


@with_read_options("user", "item", "time", "separator", "date_format", "encoding", "sheet", "header")
def predict(
    folder: ModelFolder,
    pairs: Annotated[Path, typer.Argument(help="A file of user, item and perhaps time; - for stdin.")],
    interval: Annotated[
        float | None, typer.Option(help="Add lower and upper bounds at this level, such as 0.9.")
    ] = None,
    allow_code: AllowCode = False,
    *,
    options: dict[str, Any],
) -> None:
    """Predict ratings, as CSV, in the order asked."""
    from ensemble.data.opening import read_options
    from ensemble.data.reading import read_queries

    model, queries = _load(folder, allow_code), read_queries(pairs, read_options(options))
    ids = {"user": queries.user_ids.texts(queries.pairs.users), "item": queries.item_ids.texts(queries.pairs.items)}
    write_csv(ids | model.answer(queries, interval))


@with_read_options()
def recommend(
    folder: ModelFolder,
    user: Annotated[list[str] | None, typer.Option(help="A user's id; may be repeated.")] = None,
    everyone: Annotated[bool, typer.Option("--all", help="For every user.")] = False,
    ratings: Annotated[Path | None, typer.Option(help="New ratings to fold in; alone, for the users in it.")] = None,
    count: Count = 10,
    items: Annotated[Path | None, typer.Option(help="The only items to list, or pairs of a user and an item.")] = None,
    exclude: Annotated[Path | None, typer.Option(help="Items never to list, or pairs of a user and an item.")] = None,
    include_seen: Annotated[bool, typer.Option("--include-seen", help="Also list what the user has met.")] = False,
    order: Annotated[
        Literal["likely", "rating"], typer.Option(help="likely also weighs the chance of a pick.")
    ] = "likely",
    titles: Titles = None,
    allow_code: AllowCode = False,
    *,
    options: dict[str, Any],
) -> None:
    """List the best items for users, as CSV."""
    from ensemble.api import read
    from ensemble.data.opening import read_options
    from ensemble.data.reading import id_column, read_export
    from ensemble.serving.lists import ListRequest, choice_of

    if (user and everyone) or not (user or everyone or ratings):
        raise InputError("say for whom: --user ID, --all or --ratings FILE")
    if options and not ratings:
        raise InputError("the options for reading apply to --ratings. For the other files, see --items-option")
    model = _load(folder, allow_code, titles)
    users = user or []
    if ratings:
        if len(users) == 1:  # it may be that person's own export, which has no column of users
            new = read_export(ratings, users[0], model.base.items.ids, read_options(options))
        else:
            new = read(ratings, **options)
        model = model.with_ratings(new)
        users = users or list(new.user_ids.ids)
    if everyone:
        users = model.users
    candidates = choice_of(items, "items", model.base.items.ids)
    excluded = choice_of(exclude, "exclude", model.base.items.ids)
    step = max(1, _ENTRIES_AT_ONCE // min(count, len(model.base.items)))
    for at in range(0, len(users), step):
        ids = id_column(users[at : at + step], "--user")[0]
        write_csv(model.list_columns(ListRequest(ids, count, candidates, excluded, include_seen, order)), at == 0)


@with_read_options()
def evaluate(
    folder: ModelFolder,
    held_out: Annotated[Path, typer.Argument(help="Ratings or events that the model has not trained on.")],
    count: Annotated[int, typer.Option("-n", "--count", min=1, help="The length of the lists to judge.")] = 10,
    liked: Annotated[
        float | None,
        typer.Option(help="The lowest rating that is relevant to a list.  [default: the top quarter of the scale]"),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="For programs.")] = False,
    allow_code: AllowCode = False,
    *,
    options: dict[str, Any],
) -> None:
    """Score a model on held-out rows, beside plain baselines."""
    from ensemble.api import read
    from ensemble.serving import evaluation

    model = _load(folder, allow_code)
    figures = evaluation.evaluate(model.served, read(held_out, **options), count, liked)
    if as_json:
        print(json.dumps(evaluation.as_json(figures, count), indent=1))
        return
    header = "group", "predictor", "ratings", "RMSE", "MAE", "90% coverage", "lists", f"NDCG@{count}", "recall", "MRR"
    print_table(header, [one._replace(rows=one.rows or None, users=one.users or None) for one in figures])  # type: ignore[arg-type]


def similar(
    folder: ModelFolder, item: Item, count: Count = 10, titles: Titles = None, allow_code: AllowCode = False
) -> None:
    """List the items most like one, as CSV."""
    table = _load(folder, allow_code, titles).similar_items(item, count)
    write_csv({str(name): column.to_numpy() for name, column in table.items()})


def explain(
    folder: ModelFolder,
    user: Annotated[str, typer.Argument(help="The user's id.")],
    item: Item,
    time: Annotated[str | None, typer.Option(help="A date, or seconds since 1970.")] = None,
    count: Count = 5,
    titles: Titles = None,
    allow_code: AllowCode = False,
) -> None:
    """Show what makes up one prediction."""
    print(_load(folder, allow_code, titles).explain(user, item, time, count))
