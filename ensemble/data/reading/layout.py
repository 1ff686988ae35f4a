"""Which column plays which role: as the options say, else by its name, else by its position."""

from ensemble.data.reading.cells.numbers import as_number, is_missing
from ensemble.data.reading.cells.times import looks_like_times
from ensemble.data.reading.events import are_event_words
from ensemble.data.reading.names import name_rank, plain_name
from ensemble.data.reading.options import ReadOptions, option
from ensemble.data.reading.table import Table, counted, shown
from ensemble.errors import InputError, NoRatingsError

Roles = dict[str, int]  # a column for each role


def _listed(table: Table) -> str:
    if table.header:
        return f"Its columns are {', '.join(map(shown, table.header[:12]))}"
    first = [shown(value) for column in range(min(table.width, 12)) for value in table.sample(column)[:1]]
    return f"It has no header and {counted(table.width, 'column')}, starting {', '.join(first)}"


def _unclear(table: Table, role: str, problem: str, kind: type[InputError] = InputError) -> InputError:
    remedy = f"Give {option(role)}" if table.width > 1 or not table.form else f"Give {option('separator')}"
    return kind(f"{table.name}: {problem}. {_listed(table)}. {remedy}")


def chosen_column(table: Table, role: str, choice: str | int) -> int:
    """The column that an option names."""
    header = table.header or []
    if isinstance(choice, str):
        matches = [n for n, name in enumerate(header) if name == choice.strip()]
        matches = matches or [n for n, name in enumerate(header) if plain_name(name) == plain_name(choice)]
        if len(matches) == 1:
            return matches[0]
    if str(choice).isdecimal() and 1 <= int(choice) <= table.width:
        return int(choice) - 1
    raise _unclear(table, role, f"no single column has the name or number (from 1) {shown(choice)}")


def _ignores_times(options: ReadOptions) -> bool:
    return isinstance(options.time, str) and options.time.lower() == "none"


def _named_columns(table: Table, options: ReadOptions, roles: tuple[str, ...], needed: tuple[str, ...]) -> Roles:
    roles = tuple(role for role in roles if role != "time" or not _ignores_times(options))
    choices = {role: choice for role in roles if (choice := getattr(options, role)) is not None}
    layout = {role: chosen_column(table, role, choice) for role, choice in choices.items()}
    if len(set(layout.values())) < len(layout):
        raise InputError(f"{table.name}: the options {' and '.join(layout)} must name different columns")
    for role in roles:
        free = [(n, name) for n, name in enumerate(table.header or []) if n not in layout.values()]
        ranks = {n: rank for n, name in free if (rank := name_rank(name, role)) is not None}
        best = [n for n, rank in ranks.items() if rank == min(ranks.values())]
        if best and role not in layout:
            if len(best) > 1 and role in needed:
                names = " or ".join(shown(table.label(n)) for n in best)
                raise _unclear(table, role, f"the {role} may be {names}")
            layout[role] = best[0]
    return layout


def _free_columns(table: Table, layout: Roles) -> list[int]:
    """Those that could still take a role: not the empty ones at the edges, nor a data frame's row numbers."""
    free = [column for column in range(table.width) if column not in layout.values()]
    if table.header:
        names = table.header
        is_time = [name_rank(name, "time") is not None for name in names]
        return [n for n in free if plain_name(names[n]) not in ("", "unnamed0", "index") and not is_time[n]]
    for edge in (0, -1):
        while table.form and len(free) > 2 and all(map(is_missing, table.sample(free[edge]))):
            free.pop(edge)
    return free


def _numbers(table: Table, column: int) -> list[float]:
    return [number for value in table.sample(column) if (number := as_number(value)) is not None]


def _looks_like_stars(numbers: list[float]) -> bool:
    return len(numbers) >= 20 and len(set(numbers)) > 1 and all(abs(number) <= 10 for number in numbers)


def _fill_by_position(table: Table, layout: Roles, roles: tuple[str, ...]) -> list[int]:
    """Give the roles that have no column the first free ones, in order. Returns the columns that are left."""
    lacking = [role for role in roles if role not in layout]
    free = _free_columns(table, layout)
    if len(free) < len(lacking):
        role = lacking[0 if layout else len(free)]
        raise _unclear(
            table, role, f"there is no column for the {role}", NoRatingsError if role == "rating" else InputError
        )
    if lacking and table.header:
        if len([column for column in free if not looks_like_times(table.sample(column))]) > len(lacking):
            raise _unclear(table, lacking[0], f"no column has a usual name for the {lacking[0]}")
        taken = (f"{shown(table.label(column))} as the {role}" for role, column in zip(lacking, free, strict=False))
        table.notes.append(f"took {', '.join(taken)}")
    layout.update(zip(lacking, free, strict=False))
    return free[len(lacking) :]


def _check_guessed_rating(table: Table, layout: Roles, left: list[int]) -> None:
    """Refuse a rating column that was taken by its position, if the values speak against it."""
    rating = layout["rating"]
    if looks_like_times(table.sample(rating)):
        raise _unclear(table, "rating", f"{table.label(rating)} looks like times or ids, not ratings", NoRatingsError)
    numbers = _numbers(table, rating)
    like_ids = len(set(numbers)) > 15 and max(numbers) > 100 and all(number.is_integer() for number in numbers)
    rivals = [layout["item"], *left] if like_ids else left
    for rival in rivals:
        if _looks_like_stars(_numbers(table, rival)):
            raise _unclear(table, "rating", f"the ratings may be {table.label(rating)} or {table.label(rival)}")
    if len(left) > 1 and not looks_like_times(table.sample(left[0])):
        raise _unclear(
            table, "rating", f"it is not clear which column is the rating, or whether {option('matrix')} fits"
        )


def _could_be_rating(table: Table, column: int) -> bool:
    values = [value for value in table.sample(column) if not is_missing(value)]
    if not values or looks_like_times(values):
        return False
    numbers = _numbers(table, column)
    return any(abs(number) <= 100 for number in numbers) if numbers else len(set(map(str, values))) <= 12


def _event_layout(table: Table, options: ReadOptions, layout: Roles) -> Roles | None:
    """None if the table has a column to take as the rating."""
    layout = dict(layout)
    lacking = [role for role in ("user", "item") if role not in layout]
    spare = _free_columns(table, layout)[len(lacking) :]
    for column in spare:
        if looks_like_times(table.sample(column)) and not _ignores_times(options):
            layout.setdefault("time", column)
        elif are_event_words(table.sample(column)):
            layout.setdefault("event", column)
    spare = [column for column in spare if column not in layout.values()]
    spare = [column for column in spare if not looks_like_times(table.sample(column))]
    is_declared = options.events or options.weight is not None or options.event is not None
    if spare and not is_declared:
        is_weighted = "weight" in layout or "event" in layout
        if not is_weighted and (len(spare) == 1 or lacking) and _numbers(table, spare[0]):
            return None
        if lacking or any(_could_be_rating(table, column) for column in spare):
            raise InputError(
                f"{table.name}: no column has a usual name for the rating. {_listed(table)}. Give {option('rating')}, "
                f"or {option('weight')} for counts, or {option('events')} if the rows have no ratings"
            )
    _fill_by_position(table, layout, ("user", "item"))
    return layout


def rating_layout(table: Table, options: ReadOptions) -> Roles:
    """By position, the columns are the user, the item, the rating and perhaps the time. Events have no rating."""
    roles = ("user", "item", "rating")
    of_events = () if options.events is False else ("weight", "event")
    layout = _named_columns(table, options, (*roles, "time", *of_events), roles)
    if options.events:
        layout.pop("rating", None)
    may_be_events = "rating" not in layout and options.events is not False and options.unrated is None
    if (may_be_events or options.events) and (events := _event_layout(table, options, layout)):
        return events
    if options.weight is None and "event" not in layout:
        layout.pop("weight", None)
    if table.header and all(role in layout for role in roles):
        return layout
    guessed = "rating" not in layout
    left = _fill_by_position(table, layout, roles)
    if guessed:
        if len(left) == 1 and looks_like_times(table.sample(layout["rating"])) and _numbers(table, left[0]):
            layout["rating"], left[0] = left[0], layout["rating"]
        _check_guessed_rating(table, layout, left)
    if left and "time" not in layout and not _ignores_times(options):
        counts = guessed and len(left) == 1 and _numbers(table, left[0])
        if options.date_format or counts or looks_like_times(table.sample(left[0])):
            layout["time"] = left[0]
        elif not all(map(is_missing, table.sample(left[0]))):
            table.notes.append(f"ignored {table.label(left[0])}, which does not look like times (see {option('time')})")
    return layout


def query_layout(table: Table, options: ReadOptions) -> Roles:
    """By position, the user and the item, and then a time, a rating, or a rating and a time. Ratings are left out."""
    roles = ("user", "item")
    layout = _named_columns(table, options, (*roles, "rating", "time"), roles)
    if not table.header or not all(role in layout for role in roles):
        left = _fill_by_position(table, layout, roles)
        times = [column for column in left[:2] if looks_like_times(table.sample(column))]
        if len(left) == 2 and _numbers(table, left[1]) and not _looks_like_stars(_numbers(table, left[1])):
            times.append(left[1])
        elif left and options.date_format:
            times.append(left[-1])
        if times and not _ignores_times(options):
            layout.setdefault("time", times[0])
    layout.pop("rating", None)
    return layout


def title_layout(table: Table, options: ReadOptions) -> Roles:
    """By position, the item and then its title."""
    layout = _named_columns(table, options, ("title", "item"), ("title", "item"))
    plain_names = [plain_name(name) for name in table.header or []]
    if "item" not in layout and "id" in plain_names:
        layout["item"] = plain_names.index("id")
    if table.header and "title" not in layout and options.item is None and layout:
        raise _unclear(table, "title", "no column has a usual name for the title")
    _fill_by_position(table, layout, ("item", "title"))
    return layout


def items_column(table: Table) -> int:
    """The one with a usual name for items, or else the first."""
    return _named_columns(table, ReadOptions(), ("item",), ("item",)).get("item", 0)


def prediction_layout(table: Table, options: ReadOptions) -> Roles:
    """The user, the item and, under the role of the rating, the prediction."""
    layout = _named_columns(table, options, ("user", "item"), ("user", "item"))
    if options.rating is not None:
        layout["rating"] = chosen_column(table, "rating", options.rating)
    spare = _fill_by_position(table, layout, ("user", "item"))
    spare = [column for column in spare if _numbers(table, column) and not looks_like_times(table.sample(column))]
    named = [column for column in spare if plain_name(table.label(column)).startswith(("pred", "est"))]
    if "rating" not in layout:
        if len(named or spare) != 1:
            raise _unclear(table, "rating", "it is not clear which column is the prediction")
        layout["rating"] = (named or spare)[0]
    return layout
