"""The commands that start from ratings, or make them."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from ensemble.cli.options import Address, ItemAttributes, Memory, Titles, UserAttributes, Workers, with_read_options
from ensemble.cli.results import print_run

RatingsPath = Annotated[Path, typer.Argument(metavar="RATINGS", help="A file or folder of ratings; - for stdin.")]


@with_read_options()
def inspect(
    ratings: RatingsPath,
    as_json: Annotated[bool, typer.Option("--json", help="For programs.")] = False,
    item_attributes: ItemAttributes = None,
    user_attributes: UserAttributes = None,
    *,
    options: dict[str, Any],
) -> None:
    """Show how a file of ratings or events is understood, and any tables of attributes."""
    from ensemble.data.opening import open_ratings
    from ensemble.data.summary import summarise, summary_text
    from members.data import SIDES

    opened = open_ratings(ratings, options)
    summary = summarise(*opened)
    texts = [summary_text(summary)]
    for side, source in zip(SIDES, (user_attributes, item_attributes), strict=True):
        if source:
            from ensemble.data.attributes.describing import attributes_text, summarise_attributes

            summary[f"{side}_attributes"] = summarise_attributes(source, side, opened[0])
            texts.append(attributes_text(summary[f"{side}_attributes"], side))
    print(json.dumps(summary, indent=1) if as_json else "\n\n".join(texts))


@with_read_options()
def fit(
    ratings: RatingsPath,
    out: Annotated[Path, typer.Option(help="The folder for the model.")],
    preset: Annotated[
        Literal["fast", "paper", "best"], typer.Option(case_sensitive=False, help="Which members and blend to train.")
    ] = "fast",
    split: Annotated[
        Literal["random", "latest", "time", "new-users", "new-items"] | None,
        typer.Option(
            case_sensitive=False,
            help="The question to tune for: gaps, each user's next item, the future, new users or new items.  "
            "[default: gaps for ratings; for lists, the future if there are dates]",
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same model.")] = 0,
    titles: Titles = None,
    item_attributes: ItemAttributes = None,
    user_attributes: UserAttributes = None,
    unrated_pairs: Annotated[Path | None, typer.Option(help="Pairs without a rating, such as purchases.")] = None,
    workers: Workers = None,
    memory: Memory = None,
    address: Address = None,
    *,
    options: dict[str, Any],
) -> None:
    """Train a model on ratings or events, with no tuning needed."""
    from ensemble.running.fitting import FitRequest, run_fit

    request = FitRequest(ratings, options, unrated_pairs, titles, item_attributes, user_attributes, preset, split, seed)
    print_run(run_fit(request, out, workers, address, memory, progress=True))


def generate(
    out: Annotated[Path, typer.Option(help="A .csv file, or a folder for Netflix's files.")] = Path("synthetic"),
    ratings: Annotated[int, typer.Option(help="How many; Netflix has 100480507.")] = 1_000_000,
    users: Annotated[int | None, typer.Option(help="How many users.  [default: to suit the ratings]")] = None,
    items: Annotated[int | None, typer.Option(help="How many items.  [default: to suit the ratings]")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Another seed makes other ratings.")] = 0,
    layout: Annotated[
        Literal["combined", "per-movie"], typer.Option(help="Of a folder's training files.")
    ] = "combined",
) -> None:
    """Write synthetic ratings shaped like Netflix's."""
    from ensemble.data import netflix, synthetic

    dataset = synthetic.generate(ratings, seed, users, items)
    if out.suffix.lower() == ".csv":
        netflix.write_csv(dataset, out)
    else:
        netflix.write_netflix(dataset, out, layout)
    print(f"Wrote {len(dataset.ratings):,} synthetic ratings to {out}", file=sys.stderr)
