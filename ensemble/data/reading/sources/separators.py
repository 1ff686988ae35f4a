"""Which separator a text file uses.

DuckDB's sniffer is not asked. It knows neither `::` nor spaces, takes the bars in a column of genres for the separator,
and skips all the rows above one that is too long.
"""

import re
from collections import Counter

from ensemble.data.reading.cells.numbers import as_number

SPACES = " "  # any run of spaces and tabs
BY_NAME = {"tab": "\t", "\\t": "\t", "space": SPACES, "comma": ",", "semicolon": ";"}

_CANDIDATES = ("::", "\t", ";", "|", ",")  # a tie goes to the earlier, which is the less likely inside a value


def _spaced_width(line: str) -> int:
    words = line.split()
    is_spaced = not any(mark in line for mark in _CANDIDATES) or all(as_number(word) is not None for word in words)
    return len(words) if is_spaced and not any(word.endswith(",") for word in words) else 0


def find_separator(text: str) -> str:
    """The one that cuts most lines into the same number of fields, and then the one that gives most fields."""
    lines = re.sub(r'"[^"]*"', "x", text).split("\n", 200)[:200]
    lines = [line for line in lines if line.strip() and line[0] not in "#%"]
    widths = {mark: [line.count(mark) + 1 for line in lines] for mark in _CANDIDATES}
    if 2 * sum(width > 1 for width in widths["::"]) > len(lines):
        return "::"
    widths[SPACES] = [_spaced_width(line) for line in lines]

    def fit(mark: str) -> tuple[bool, int, int]:
        counts = Counter(width for width in widths[mark] if width > 1)
        count, width = max(((count, width) for width, count in counts.items()), default=(0, 0))
        # Titles above a short table are full of spaces, but they do not reach its last lines.
        return any(width > 1 for width in widths[mark][-2:]), count, width

    return max(widths, key=fit)


def single_spaced(lines: str) -> str:
    if not any(gap in f"\n{lines}\n" for gap in ("  ", "\t", " \n", "\n ")):
        return lines
    return re.sub(r"[ \t]+", " ", lines).replace(" \n", "\n").replace("\n ", "\n").strip(" ")
