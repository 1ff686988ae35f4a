"""The leaderboard as a LaTeX table that needs no package, and fits the page of a plain article."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ensemble.reporting.standings import Standing
from ensemble.reporting.table import Cell, LeaderboardTable, TableColumn
from ensemble.text import printable

_LEFT_OUT = ("kind", "gain", "epochs", "memory_bytes")  # a page has no room for these columns
_MOST_LINES = 44  # on a page, under the caption
_LINE_WIDTH = 345  # points
_TINY = 0.85  # how wide the deviations are set, beside plain text
_BOLD = 1.13
_LEAST_GAP = 5  # between columns
_MOST_GAP = 12
_LEAST_NAME_WIDTH = 50

_COMMANDS = {character: "\\" + character for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "†": r"$\dagger$",
}
_MARKS = {"better": r"\rlap{$^*$}", "worse": r"\rlap{$^\dagger$}"}  # they take no room, so that the digits line up
_LIGATURES = ("--", "''", ",,")  # each would be set as one other character

# pdfLaTeX's default fonts have ASCII, and most of the Latin letters from U+00C0 to U+017F.
_IN_DEFAULT_FONTS = re.compile("(?![ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų])[ -~À-ž]")


def _character(character: str) -> str:
    if character in _COMMANDS:
        return _COMMANDS[character]
    if _IN_DEFAULT_FONTS.match(character):
        return character
    # pdfLaTeX would stop at it. XeLaTeX and LuaLaTeX, which have \Umathchar, set it if their font can.
    return rf"\ifdefined\Umathchar {character}\else[U+{ord(character):04X}]\fi{{}}"


def _escaped(text: str, may_break: bool = False) -> str:
    """With `may_break`, a line may end after any character, though it would rather not."""
    parts = []
    for place, character in enumerate(text):
        parts.append(_character(character))
        if text[place : place + 2] in _LIGATURES:
            parts.append(r"\/")
        if may_break and " " not in text[place : place + 2]:
            parts.append(r"\allowbreak{}" if character in ",[-" else r"\penalty5000{}")
    return "".join(parts)


def _text_width(text: str) -> float:
    """A guess, in points, for Computer Modern at the table's size."""
    width = 0.0
    for character in text:
        if character in " .,:;'fil-[]()":
            width += 2.6
        elif character in "cerst":
            width += 3.4
        elif character in "MW%":
            width += 8
        elif character.isupper() or character in "mw@+=<>&#±":
            width += 6.2
        elif _IN_DEFAULT_FONTS.match(character):
            width += 4
        else:
            width += _text_width("[U+0000]")
    return width


def _natural_width(column: TableColumn, with_deviations: bool) -> float:
    """A heading has one word on each line."""
    widths = [_text_width(word) for word in column.heading.split()]
    for cell in column.cells.values():
        deviation = _TINY * _text_width(f"±{cell.deviation_text}") if cell.deviation_text else 0
        own = _text_width(cell.text) * (_BOLD if cell.is_best else 1)
        widths.append(own + deviation if with_deviations else max(own, deviation))
    return max(widths) + _LEAST_GAP


class _Layout:
    """Where a table is too wide, deviations go under their means. If that is not enough, names are wrapped."""

    def __init__(self, table: LeaderboardTable) -> None:
        self.columns = [column for column in table.columns.values() if column.key not in _LEFT_OUT]
        self.columns[0] = replace(self.columns[0], heading="")  # the ranks explain themselves
        is_too_wide = sum(_natural_width(column, with_deviations=True) for column in self.columns) > _LINE_WIDTH
        self.has_deviations_below = is_too_wide and bool(table.standings.repeats)

        widths = {column.key: _natural_width(column, not self.has_deviations_below) for column in self.columns}
        spare = max(0, _LINE_WIDTH - sum(widths.values()))
        self.gap = min(_MOST_GAP, _LEAST_GAP + int(spare / len(widths)))

        names = [key for key in ("run", "name") if key in widths]
        room = _LINE_WIDTH - sum(width for key, width in widths.items() if key not in names)
        self.wrapped_at: dict[str, float] = {}  # widths, by the column's key
        for key in names:
            share = max(room / len(names), _LEAST_NAME_WIDTH)
            if widths[key] > share:
                self.wrapped_at[key] = share - _LEAST_GAP

    def alignment(self) -> str:
        letters = []
        for column in self.columns:
            if column.key in self.wrapped_at:
                letters.append(f"p{{{self.wrapped_at[column.key]:.0f}pt}}")
            else:
                letters.append("l" if column.is_text else "r")
        return "".join(letters)

    def headings(self) -> str:
        headings = []
        for column in self.columns:
            words = column.heading.split()
            headings.append(r"\shortstack[r]{" + r"\\".join(words) + "}" if len(words) > 1 else column.heading)
        return _line(headings)

    def _cell(self, column: TableColumn, cell: Cell) -> str:
        if column.key in self.wrapped_at:
            return rf"\parbox[t]{{\linewidth}}{{\raggedright\strut {_escaped(cell.text, may_break=True)}\strut}}"
        text = _escaped(cell.text)
        if cell.is_best:
            text = rf"\textbf{{{text}}}"
        if not self.has_deviations_below:
            text += _deviation(cell)
        if cell.significantly:
            text += _MARKS[cell.significantly]
        return text

    def lines(self, standing: Standing) -> list[str]:
        lines = [_line([self._cell(column, column.cells[standing]) for column in self.columns])]
        if self.has_deviations_below:
            lines.append(_line([_deviation(column.cells[standing]) for column in self.columns]))
        return lines

    def height(self, standing: Standing) -> int:
        """A guess, in lines."""
        lines = 1
        for column in self.columns:
            if column.key in self.wrapped_at:
                width = _text_width(column.cells[standing].text)
                lines = max(lines, 1 + int(width / self.wrapped_at[column.key]))
        return lines + 1 if self.has_deviations_below else lines


def _deviation(cell: Cell) -> str:
    return rf"{{\tiny$\pm${_escaped(cell.deviation_text)}}}" if cell.deviation_text else ""


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _pages(table: LeaderboardTable, layout: _Layout) -> list[list[str]]:
    """A table cannot go on to the next page, so a long one is cut into several."""
    pages: list[list[str]] = [[]]
    height = 0
    for standing in table.standings.all:
        if height + layout.height(standing) > _MOST_LINES and pages[-1]:
            pages.append([])
            height = 0
        pages[-1] += layout.lines(standing)
        height += layout.height(standing)
    return pages


def to_latex(table: LeaderboardTable) -> str:
    layout = _Layout(table)
    title = _escaped(printable(table.standings.title))
    floats: list[str] = []
    for lines in _pages(table, layout):
        caption = f"{title}, continued." if floats else _escaped(table.caption)
        parts = [
            r"\begin{table}[htbp]",
            rf"\caption[{{{title}}}]{{{caption}}}",
            rf"\medskip\centering\scriptsize\setlength{{\tabcolsep}}{{{layout.gap / 2}pt}}",
            rf"\begin{{tabular}}{{{layout.alignment()}}}",
            r"\hline\noalign{\smallskip}",
            layout.headings(),
            r"\hline\noalign{\smallskip}",
            *lines,
            r"\hline",
            r"\end{tabular}",
            r"\end{table}",
        ]
        floats.append("\n".join(parts) + "\n")
    return "\\clearpage\n".join(floats)
