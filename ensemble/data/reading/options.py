"""What a user can say about a file, where looking at it does not settle the matter."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class ReadOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    user: str | int | None = Field(default=None, description="The users' column: its name, or its number from 1.")
    item: str | int | None = Field(default=None, description="The items' column.")
    rating: str | int | None = Field(default=None, description="The ratings' column.")
    time: str | int | None = Field(default=None, description="The times' column, or 'none' to ignore dates.")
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
    return f"--{name.replace('_', '-')}{'-column' if name in ('user', 'item', 'rating', 'time', 'title') else ''}"


def option(name: str) -> str:
    """An option as messages name it, for Python and the shell alike."""
    return f"the option {name} ({flag(name)})"
