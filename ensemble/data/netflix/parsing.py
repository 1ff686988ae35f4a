"""Netflix's text: blocks of a line `movie:` and then a line per row. Files are parsed in pieces, side by side."""

import codecs
import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from ensemble.errors import InputError
from members.data import DAY, NO_TIMES
from members.kernels.jit import Bytes, BytesOut, Ints, IntsOut, Longs, LongsOut, Times, TimesOut, inline, lean_kernel
from members.kernels.threads import parallel_map

LARGEST_ID = 99_999_999
PIECE_BYTES = 2**22

_FIRST_YEAR = 1971  # the first day of 1970 would be NO_TIME
_MONTH_STARTS = (
    np.arange(f"{_FIRST_YEAR}-01", "2106-02", dtype="datetime64[M]").astype("datetime64[D]").astype(np.int64)
)
_NEWLINE, _RETURN, _TAB, _SPACE, _COLON, _COMMA, _DASH, _ZERO, _NINE = b"\n\r\t :,-09"
_ABSENT = -1


class Form(NamedTuple):
    """What follows the number that starts a row."""

    description: str
    stars: bool = False
    date: bool = False
    flag: bool = False  # then the number is the stars, and anything may follow a comma


TRAINING = Form("`user,stars,YYYY-MM-DD` with 1 to 5 stars", stars=True, date=True)
PROBE = Form("`user`")
QUALIFYING = Form("`user,YYYY-MM-DD`", date=True)
JUDGING = Form("`stars` or `stars,half` with 1 to 5 stars", flag=True)


@inline
def _skip_blanks(text: Bytes, at: int) -> int:
    while text[at] <= _SPACE and (text[at] == _SPACE or text[at] == _RETURN or text[at] == _TAB):
        at += 1
    return at


@inline
def _number(text: Bytes, at: int) -> tuple[int, int]:
    """The number at `at`, or _ABSENT, and the place after it. Digits past LARGEST_ID's are left unread."""
    at = _skip_blanks(text, at)
    first = at
    number = 0
    while _ZERO <= text[at] <= _NINE and number <= LARGEST_ID // 10:
        number = 10 * number + np.int64(text[at]) - _ZERO  # type: ignore[assignment]
        at += 1
    return number if at > first else _ABSENT, _skip_blanks(text, at)


@inline
def _number_after(separator: int, text: Bytes, at: int) -> tuple[int, int]:
    return _number(text, at + 1) if text[at] == separator else (_ABSENT, at)


@inline
def _date_after(text: Bytes, at: int, month_starts: Longs) -> tuple[int, int]:
    """The seconds of `,YYYY-MM-DD` at `at`, or _ABSENT, and the place after it."""
    year, at = _number_after(_COMMA, text, at)
    month, at = _number_after(_DASH, text, at)
    day, at = _number_after(_DASH, text, at)
    months = 12 * (year - _FIRST_YEAR) + month - 1
    if not (1 <= month <= 12 and 0 <= months < len(month_starts) - 1):
        return _ABSENT, at
    if not 1 <= day <= month_starts[months + 1] - month_starts[months]:
        return _ABSENT, at
    return (month_starts[months] + day - 1) * DAY, at


class _Parsed(NamedTuple):
    """The first three have an entry for each row, and the others for each block."""

    numbers: IntsOut
    marks: BytesOut
    times: TimesOut
    movies: IntsOut
    first_rows: LongsOut


@lean_kernel
def _parse(
    text: Bytes, has_stars: bool, has_date: bool, has_flag: bool, month_starts: Longs, out: _Parsed
) -> tuple[int, int, int]:
    """The counts of rows and blocks, and where the first bad line starts. `text` ends with a newline."""
    rows = 0
    blocks = 0
    at = 0
    while at < len(text):
        line_start = at
        is_sound = True
        number, at = _number(text, at)
        if number != _ABSENT and text[at] == _COLON:
            out.movies[blocks] = number
            out.first_rows[blocks] = rows
            blocks += 1
            at = _skip_blanks(text, at + 1)
        elif number != _ABSENT:
            out.numbers[rows] = number
            if has_stars:
                stars, at = _number_after(_COMMA, text, at)
                out.marks[rows] = stars
                is_sound = 1 <= stars <= 5
            if has_date:
                time, at = _date_after(text, at, month_starts)
                out.times[rows] = time
                is_sound = is_sound and time != _ABSENT
            if has_flag:
                out.marks[rows] = 0
                is_sound = 1 <= number <= 5
                if text[at] == _COMMA:
                    at = _skip_blanks(text, at + 1)
                    out.marks[rows] = text[at]
                    while text[at] != _NEWLINE:
                        at += 1
            rows += 1
        if not is_sound or text[at] != _NEWLINE:
            return rows, blocks, line_start
        at += 1
    return rows, blocks, _ABSENT


def first_true(mask: np.ndarray) -> int | None:
    return int(mask.argmax()) if mask.any() else None


@contextlib.contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise InputError(f"could not read {path}: {error.strerror}") from error


class _Piece(NamedTuple):
    """Whole lines of a file."""

    path: Path
    begin: int
    end: int

    def lines(self) -> Iterator[tuple[str, bytes]]:
        """Each line from `begin` on, after its place. Slow: for messages only."""
        with opened(self.path) as file:
            before = file.read(self.begin).count(b"\n")
            for number, line in enumerate(file, before + 1):
                yield f"{self.path}, line {number}", line.removeprefix(codecs.BOM_UTF8).strip()


def _pieces_of(path: Path) -> list[_Piece]:
    with opened(path) as file:
        size = file.seek(0, os.SEEK_END)
        cuts = [0]
        while cuts[-1] + PIECE_BYTES < size:
            file.seek(cuts[-1] + PIECE_BYTES)
            cuts.append(file.tell() + len(file.readline()))
    return [_Piece(path, begin, end) for begin, end in pairwise([*cuts, size])]


def _parse_piece(piece: _Piece, form: Form) -> dict[str, np.ndarray]:
    text = np.empty(piece.end - piece.begin + 1, np.uint8)
    with opened(piece.path) as file:
        file.seek(piece.begin)
        text = text[: file.readinto(text[:-1].data) + 1]  # type: ignore[attr-defined]
    text[-1] = _NEWLINE
    if text[:3].tobytes() == codecs.BOM_UTF8:
        text[:3] = _SPACE
    most = len(text) // 2  # lines with anything on them; pages that stay untouched cost nothing
    out = _Parsed(
        numbers=np.empty(most, np.int32),
        marks=np.empty(most, np.uint8),
        times=np.empty(most, np.uint32),
        movies=np.empty(most, np.int32),
        first_rows=np.empty(most, np.int64),
    )
    rows, blocks, bad_at = _parse(text, form.stars, form.date, form.flag, _MONTH_STARTS, out)
    if bad_at != _ABSENT:
        place, line = next(piece._replace(begin=piece.begin + bad_at).lines())
        raise InputError(
            f"{place}: expected `movie:` or {form.description}, but found {line[:60].decode('latin-1')!r} "
            f"(ids are whole numbers up to {LARGEST_ID:,})"
        )
    return {
        "numbers": out.numbers[:rows].copy(),
        "marks": out.marks[: rows if form.stars or form.flag else 0].copy(),
        "times": out.times[:rows].copy() if form.date else NO_TIMES,
        "movies": out.movies[:blocks].copy(),
        "first_rows": out.first_rows[:blocks].copy(),
    }


@dataclass(frozen=True)
class Blocks:
    """Block b is movie `movies[b]`, with rows `start[b]` to `start[b + 1]`. None is empty."""

    movies: Ints
    start: Longs
    numbers: Ints
    marks: Bytes  # the stars, or the first byte of the flag
    times: Times
    pieces: list[_Piece]
    piece_start: Longs

    def __len__(self) -> int:
        return len(self.numbers)

    def by_row(self, by_block: np.ndarray) -> np.ndarray:
        return np.repeat(by_block, np.diff(self.start))

    def refusal(self, row: int, reason: str) -> InputError:
        index = int(np.searchsorted(self.piece_start, row, side="right")) - 1
        places = (place for place, line in self.pieces[index].lines() if line and not line.endswith(b":"))
        return InputError(f"{next(islice(places, row - self.piece_start[index], None))}: {reason}")


def _joined(parsed: list[dict[str, np.ndarray]], name: str) -> np.ndarray:
    """The pieces' arrays are let go, so that only one column is ever in memory twice."""
    return np.concatenate([arrays.pop(name) for arrays in parsed])


def read_blocks(paths: Sequence[Path], form: Form) -> Blocks:
    pieces = [piece for path in paths for piece in _pieces_of(path)]
    parsed = parallel_map(lambda piece: _parse_piece(piece, form), pieces)
    piece_start = np.cumsum([0, *(len(arrays["numbers"]) for arrays in parsed)])
    if not piece_start[-1]:
        raise InputError(f"{paths[0]} has no rows")
    for arrays, first_row in zip(parsed, piece_start, strict=False):
        arrays["first_rows"] += first_row
    start = np.append(_joined(parsed, "first_rows"), piece_start[-1])
    filled = np.diff(start) > 0
    blocks = Blocks(
        movies=_joined(parsed, "movies")[filled],
        start=start[np.append(filled, True)],
        numbers=_joined(parsed, "numbers"),
        marks=_joined(parsed, "marks"),
        times=_joined(parsed, "times"),
        pieces=pieces,
        piece_start=piece_start,
    )
    file_starts = piece_start[:-1][[piece.begin == 0 for piece in pieces]]
    if (file := first_true(~np.isin(file_starts, blocks.start))) is not None:
        raise blocks.refusal(file_starts[file], "a line `movie:` must come before the first row")
    return blocks


def read_titles(path: Path, encoding: str) -> dict[str, str]:
    """Lines of `movie,year,title`. Nothing is quoted, although titles hold commas."""
    titles = {}
    with opened(path) as file:
        for number, line in enumerate(file, 1):
            fields = [field.strip().decode(encoding) for field in line.removeprefix(codecs.BOM_UTF8).split(b",", 2)]
            if len(fields) == 3 and fields[0].isdecimal():
                movie, year, title = fields
                titles[movie.lstrip("0") or "0"] = f"{title} ({year})" if year.isdecimal() else title
            elif any(fields) and number > 1:  # the first may be a header
                raise InputError(f"{path}, line {number}: expected `movie,year,title`")
    return titles
