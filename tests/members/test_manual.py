"""The manual's generated parts are those that the code gives today."""

import runpy
from typing import Annotated, Literal

import pytest
import yaml
from pydantic import Field

import ensemble
from members.contract import Settings
from members.registry import BUILT_IN
from support import ROOT

GENERATE = runpy.run_path(str(ROOT / "docs" / "generate.py"))
PAGES = {path.relative_to(ROOT).as_posix(): path.read_text("utf-8") for path in sorted((ROOT / "docs").rglob("*.md"))}
GENERATED = {name: text for name, text in PAGES.items() if "<!-- generated:" in text}


@pytest.mark.parametrize("page", GENERATED)
def test_a_page_is_current(page):
    assert GENERATE["current"](GENERATED[page]) == GENERATED[page], "run `python docs/generate.py`"


def test_every_member_is_on_a_page():
    generated = "".join(text.partition("<!-- generated:")[2] for text in GENERATED.values())
    assert [entry.name for entry in BUILT_IN if f"`{entry.name}`" not in generated] == []


def test_every_public_name_is_in_the_reference():
    reference = PAGES["docs/reference/python.md"]
    assert [name for name in ensemble.__all__ if f"`ensemble.{name}`" not in reference] == []


def test_a_docstring_becomes_a_table_and_an_example():
    def scale(value):
        """Scale a value.

        Args:
            value: A number, which is
                long: very long.

        Returns:
            Twice it.

        Example:
            >>> scale(2)
            4
        """

    assert GENERATE["prose"](scale).split("\n\n") == [
        "Scale a value.",
        "| Argument | Meaning |\n| --- | --- |\n| `value` | A number, which is long: very long. |",
        "**Returns:** Twice it.",
        "```pycon\n>>> scale(2)\n4\n```",
    ]


def test_a_row_gives_the_default_and_the_range():
    class Example(Settings):
        rounds: Annotated[int, Field(ge=1, le=5000)] | Literal["auto"] = Field("auto", description="How many.")
        rate: float | None = Field(2e-5, gt=0, lt=1, description="How far.")

    rounds, rate = GENERATE["settings_rows"](Example)
    assert rounds == ["`rounds`", "`auto`", "whole number, 1 to 5,000; or `auto`", "How many."]
    assert rate[2] == "number, above 0, below 1"
    assert yaml.safe_load(rate[1].strip("`")) == 2e-5


def test_a_setting_without_a_description_is_refused():
    class Example(Settings):
        rate: float = 0.1

    with pytest.raises(ValueError, match=r"Example\.rate has no description"):
        GENERATE["settings_rows"](Example)
