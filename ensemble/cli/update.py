"""The command that changes a saved model."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ensemble.cli.options import AllowCode, ItemAttributes, ModelFolder, UserAttributes, with_read_options
from ensemble.errors import InputError

if TYPE_CHECKING:
    from ensemble.serving.model import Model


@with_read_options()
def update(
    folder: ModelFolder,
    ratings: Annotated[Path | None, typer.Option(help="New ratings or events, of any users and items.")] = None,
    item_attributes: ItemAttributes = None,
    user_attributes: UserAttributes = None,
    forget: Annotated[list[str] | None, typer.Option(metavar="USER", help="A user to remove; may be repeated.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the model here, and leave DIR as it is.")] = None,
    allow_code: AllowCode = False,
    *,
    options: dict[str, Any],
) -> None:
    """Add ratings, events or attributes to a model, or make it forget users, without retraining."""
    from ensemble.api import read
    from ensemble.data.reading import id_column
    from ensemble.data.reading.table import counted
    from ensemble.serving.folders import update_folder

    if not (ratings or item_attributes or user_attributes or forget):
        raise InputError("say what to change: --ratings, --item-attributes, --user-attributes or --forget")
    if options and not ratings:
        raise InputError(
            "the options for reading apply to --ratings. For the other files, see --item-attributes-option"
        )

    def change(model: "Model") -> "Model":
        if item_attributes or user_attributes:
            model = model.with_attributes(items=item_attributes, users=user_attributes)
        return model.with_ratings(read(ratings, **options)) if ratings else model

    forgotten = list(id_column(forget, "--forget")[0].ids) if forget else []
    model = update_folder(folder, change, forgotten, out, allow_code)
    sizes = f"{counted(len(model.users), 'user')} and {counted(len(model.items), 'item')}"
    print(f"The model in {out or folder} now knows {sizes}.", file=sys.stderr)
    if forgotten and out and out.resolve() != folder.resolve():
        print(f"{folder} is unchanged, so it still holds the users who were to be forgotten.", file=sys.stderr)
    if model.refit_would_pay:
        print(
            "So much has come since the fit that a refit would pay: run ensemble fit on all the data.", file=sys.stderr
        )
