"""Keeps users' text as text on its way out."""

import re

# An id such as @alice, -x3Kq or +4930123 can call nothing, and programs need it unchanged.
_FORMULA = re.compile(r"\s*(=|[-+@](?![\w.-]*$)|[-+][\d.]+-)")


def printable(text: str) -> str:
    """Without the characters that would steer a terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def spreadsheet_text(text: str) -> str:
    """With an apostrophe in front if a spreadsheet would take it for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def markdown_text(text: str) -> str:
    """On one line, with nothing that Markdown would act on."""
    return re.sub(r"[\\`*_\[\]<>|&$~#]|:(?=//)", r"\\\g<0>", " ".join(text.split()))
