"""What a user can say about a file, where looking at it does not settle the matter."""

from typing import Annotated, Any, Literal, NamedTuple

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat

from ensemble.data.attribute_kinds import AttributeKind

COLUMN_OPTIONS = ("user", "item", "rating", "time", "weight", "event", "title")
FORM_OPTIONS = ("separator", "encoding", "sheet", "header")


def _as_mapping(value: Any) -> Any:
    """The shell gives `view=1,purchase=5`."""
    if not isinstance(value, str):
        return value
    entries = [entry.partition("=") for entry in value.split(",")]
    return {key.strip(): own.strip().lower() for key, _, own in entries}


Weights = Annotated[dict[str, Annotated[FiniteFloat, Field(ge=0)]] | None, BeforeValidator(_as_mapping)]
Kinds = Annotated[dict[str, AttributeKind] | None, BeforeValidator(_as_mapping)]


class ReadOptions(BaseModel):
    """The options of one input. Each is None unless the user gave it."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    user: str | int | None = Field(default=None, description="The users' column: its name, or its number from 1.")
    item: str | int | None = Field(default=None, description="The items' column.")
    rating: str | int | None = Field(default=None, description="The ratings' column.")
    time: str | int | None = Field(default=None, description="The times' column, or 'none' to ignore dates.")
    weight: str | int | None = Field(default=None, description="The column of events' weights, such as play counts.")
    event: str | int | None = Field(default=None, description="The column of words such as view, cart or purchase.")
    title: str | int | None = Field(default=None, description="The titles' column, in a file of titles.")
    kinds: Kinds = Field(default=None, description="What columns of attributes hold, such as zip=category,url=ignore.")
    events: bool | None = Field(default=None, description="Whether the rows are events, which have no rating.")
    event_weights: Weights = Field(default=None, description="What each word weighs, such as view=1,purchase=5.")
    separator: str | None = Field(default=None, pattern=r'^[^"\r\n]+$', description="Such as ';', 'tab' or 'space'.")
    decimal: Literal[".", ","] | None = Field(default=None, description="The decimal mark.")
    date_format: str | None = Field(default=None, description="dmy, mdy, ymd, epoch, spreadsheet, or like '%d.%m.%Y'.")
    encoding: str | None = Field(default=None, description="Such as utf-8, cp1251 or shift_jis.")
    sheet: str | int | None = Field(default=None, description="A workbook's sheet: its name, or its number from 1.")
    header: bool | None = Field(default=None, description="Whether a row names the columns.")
    unrated: float | None = Field(default=None, description="The rating that means 'met, but not rated'.")
    matrix: bool | None = Field(default=None, description="Whether there is a row per user and a column per item.")
    missing: str | float | None = Field(default=None, description="What stands in a cell that has no rating.")
    scale: tuple[float, float] | None = Field(default=None, description="The lowest and highest rating to accept.")

    def shared(self) -> "ReadOptions":
        """The same options for a further file, such as an experiment's probe, to which not all of them need apply."""
        return SharedOptions.model_construct(**dict(self))


class SharedOptions(ReadOptions):
    pass


DEFAULTS = ReadOptions.model_construct()  # unvalidated, so that importing builds no schema


class Input:
    """A file or table with options of its own. It goes wherever a file or table does.

    Args:
        source: A path, a list of paths, or a table.
        **options: The options of `ensemble.read`.

    Example:
        >>> model = model.with_titles(ensemble.Input("films.csv", title="title", encoding="cp1252"))
    """

    def __init__(self, source: Any, **options: Any) -> None:
        from ensemble.validation import checking

        self.source = source
        with checking(ReadOptions):
            self.options = ReadOptions(**options) if options else DEFAULTS


def flag(name: str) -> str:
    """An option as the command spells it. Plain `--user` is taken: it names a user."""
    return f"--{name}-column" if name in COLUMN_OPTIONS else f"--{name.replace('_', '-')}"


class Purpose(NamedTuple):
    """What an input is for."""

    noun: str
    usual_files: str  # a pattern for the name of its file in a folder or archive
    options: tuple[str, ...]  # those that it takes besides FORM_OPTIONS
    argument: str | None = ""  # its flag in the shell: empty for a command's main input, and None if it has none

    def option(self, name: str) -> str:
        """An option as messages name it, for Python and the shell alike."""
        if self.argument is None:
            return f"the option {name}"
        spelling = f"{self.argument}-option {name}=..." if self.argument else flag(name)
        return f"the option {name} ({spelling})"
