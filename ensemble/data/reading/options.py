"""What a user can say about a file, where looking at it does not settle the matter."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, NonNegativeFloat

_COLUMNS = ("user", "item", "rating", "time", "weight", "event", "title")


def _as_weights(value: Any) -> Any:
    """The shell gives `view=1,purchase=5`."""
    if not isinstance(value, str):
        return value
    entries = [entry.partition("=") for entry in value.split(",")]
    return {word.strip(): weight for word, _, weight in entries}


class ReadOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    user: str | int | None = Field(default=None, description="The users' column: its name, or its number from 1.")
    item: str | int | None = Field(default=None, description="The items' column.")
    rating: str | int | None = Field(default=None, description="The ratings' column.")
    time: str | int | None = Field(default=None, description="The times' column, or 'none' to ignore dates.")
    weight: str | int | None = Field(default=None, description="The column of events' weights, such as play counts.")
    event: str | int | None = Field(default=None, description="The column of words such as view, cart or purchase.")
    events: bool | None = Field(default=None, description="Whether the rows are events, which have no rating.")
    event_weights: Annotated[dict[str, NonNegativeFloat] | None, BeforeValidator(_as_weights)] = Field(
        default=None, description="What each word for an event weighs, such as view=1,purchase=5."
    )
    title: str | int | None = Field(default=None, description="The titles' column, in a file of titles.")
    separator: str | None = Field(
        default=None, pattern=r'^[^"\r\n]+$', description="Such as ';', '::', 'tab' or 'space'."
    )
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark.")
    date_format: str | None = Field(
        default=None, description="dmy, mdy, ymd, epoch, spreadsheet, or a pattern such as '%d.%m.%Y %H:%M'."
    )
    encoding: str | None = Field(default=None, description="Such as utf-8, cp1251 or shift_jis.")
    sheet: str | int | None = Field(default=None, description="A workbook's sheet: its name, or its number from 1.")
    header: bool | None = Field(default=None, description="Whether a row names the columns.")
    unrated: float | None = Field(default=None, description="The rating that means 'met, but not rated'.")
    matrix: bool | None = Field(default=None, description="Whether there is a row per user and a column per item.")
    missing: str | float | None = Field(default=None, description="What stands in a cell that has no rating.")
    scale: tuple[float, float] | None = Field(default=None, description="The lowest and highest rating to accept.")


DEFAULTS = ReadOptions.model_construct()  # unvalidated, so that importing builds no schema


def flag(name: str) -> str:
    """An option as the command spells it. Plain `--user` is taken: it names a user."""
    return f"--{name.replace('_', '-')}{'-column' if name in _COLUMNS else ''}"


def option(name: str) -> str:
    """An option as messages name it, for Python and the shell alike."""
    return f"the option {name} ({flag(name)})"
