"""Which column plays which role: as the options say, else by its name, else by its position."""

from ensemble.data.reading.cells.ids import clean_written_id
from ensemble.data.reading.cells.numbers import is_missing, numbers_among
from ensemble.data.reading.cells.times import looks_like_times
from ensemble.data.reading.names import EVENT_WEIGHTS, is_unnamed, name_ranks, plain_name
from ensemble.data.reading.table import Roles, Table, counted, listed, shown
from ensemble.data.vocabulary import Vocabulary
from ensemble.errors import InputError, NoRatingsError

PAIR = ("user", "item")


def unclear(table: Table, problem: str, remedy: str, kind: type[InputError] = InputError) -> InputError:
    if table.header:
        columns = f"Its columns are {listed(table.header)}"
    else:
        first = [table.sample(column)[0] for column in range(min(table.width, 12))]
        columns = f"It has no header and {counted(table.width, 'column')}, starting {listed(first)}"
    if table.width == 1 and "separator" in table.form:
        remedy = table.option("separator")
    return kind(f"{table.name}: {problem}. {columns}. Give {remedy}")


def chosen_column(table: Table, role: str) -> int:
    """The column that an option names."""
    choice = getattr(table.options, role)
    header = table.header or []
    if isinstance(choice, str):
        matches = [column for column, name in enumerate(header) if name == choice.strip()]
        matches = matches or [column for column, name in enumerate(header) if plain_name(name) == plain_name(choice)]
        if len(matches) == 1:
            return matches[0]
    if str(choice).isdecimal() and 1 <= int(choice) <= table.width:
        return int(choice) - 1
    raise unclear(table, f"no single column has the name or number (from 1) {shown(choice)}", table.option(role))


def ignores_times(table: Table) -> bool:
    return str(table.options.time).lower() == "none" and table.options.time is not None


def best_named(table: Table, role: str, taken: Roles) -> list[int]:
    """The columns whose names suit a role best."""
    free = {column: name_ranks(name) for column, name in enumerate(table.header or []) if column not in taken.values()}
    ranks = {column: ranks[role] for column, ranks in free.items() if role in ranks}
    return [column for column, rank in ranks.items() if rank == min(ranks.values())]


def named_columns(table: Table, wanted: tuple[str, ...], taken: Roles | None = None) -> Roles:
    """The roles that the options or the header give."""
    roles = dict(taken or {})
    wanted = tuple(role for role in wanted if role not in roles and not (role == "time" and ignores_times(table)))
    roles |= {role: chosen_column(table, role) for role in wanted if getattr(table.options, role) is not None}
    if len(set(roles.values())) < len(roles):
        raise InputError(f"{table.name}: the options {' and '.join(roles)} must name different columns")
    for role in wanted:
        best = [] if role in roles else best_named(table, role, roles)
        if len(best) > 1 and role != "time" and not (role in ("weight", "event") and "rating" in roles):
            names = " or ".join(shown(table.label(column)) for column in best)
            raise unclear(table, f"the {role} may be {names}", table.option(role))
        if best:
            roles[role] = best[0]
    return roles


def free_columns(table: Table, roles: Roles) -> list[int]:
    """Those that could still take a role: not the empty ones at the edges, nor a data frame's row numbers."""
    free = [column for column in range(table.width) if column not in roles.values()]
    if header := table.header:
        return [
            column for column in free if not is_unnamed(header[column]) and "time" not in name_ranks(header[column])
        ]
    for edge in (0, -1):
        while table.is_file and len(free) > 2 and all(map(is_missing, table.sample(free[edge]))):
            free.pop(edge)
    return free


def fill_by_position(table: Table, roles: Roles, needed: tuple[str, ...]) -> list[int]:
    """Give the roles that have no column the first free ones, in order. Returns the columns that are left."""
    lacking = [role for role in needed if role not in roles]
    free = free_columns(table, roles)
    if len(free) < len(lacking):
        role = lacking[0 if roles else len(free)]
        kind = NoRatingsError if role == "rating" else InputError
        raise unclear(table, f"there is no column for the {role}", table.option(role), kind)
    if lacking and table.header:
        if sum(not looks_like_times(table.sample(column)) for column in free) > len(lacking):
            remedy = " and ".join(map(table.option, lacking))
            raise unclear(table, f"no column has a usual name for the {lacking[0]}", remedy)
        taken = [f"{shown(table.label(column))} as the {role}" for role, column in zip(lacking, free, strict=False)]
        table.notes.append(f"took {', '.join(taken)}")
    if set(PAIR) <= set(lacking):
        table.form["order_assumed"] = True
    roles.update(zip(lacking, free, strict=False))
    return free[len(lacking) :]


def known_share(table: Table, column: int, known: Vocabulary) -> float:
    """How many different known ids a column starts with, as a share of its first rows."""
    sample = table.sample(column)
    ids = set()
    for value in sample:
        try:
            ids.add(clean_written_id(value))
        except ValueError:
            continue
    return float((known.positions(Vocabulary(list(ids))) >= 0).sum() / max(len(sample), 1))


def id_column_of(table: Table, side: str, known: Vocabulary | None, taken: Roles) -> int:
    """The column of ids in a table of users or of items: by the option, or by its name or place and the known ids."""
    if getattr(table.options, side) is not None:
        return chosen_column(table, side)
    free = [column for column in range(table.width) if column not in taken.values()] or list(taken.values())
    # A title is the id only if nothing else is, or if the known ids say so.
    named = [column for column in best_named(table, side, taken) if "title" not in name_ranks(table.label(column))]
    plain_ids = [column for column in free if plain_name(table.label(column)) == "id"]
    likely = named or plain_ids or free_columns(table, taken)[:1] or free[:1]
    if known is not None:
        shares = {column: known_share(table, column, known) for column in free}
        best = max(shares.values())
        # Row numbers match many ids by chance, so the usual column keeps its place unless it is far behind.
        rivals = [column for column in likely if shares[column] >= best / 2] or free
        most = max(shares[column] for column in rivals)
        matching = [column for column in rivals if shares[column] == most]
        if matching[0] not in likely:
            table.notes.append(f"took {shown(table.label(matching[0]))} as the {side}, since its ids are known")
        likely = matching
    if len(likely) > 1:
        names = " or ".join(shown(table.label(column)) for column in likely)
        raise unclear(table, f"the {side} may be {names}", table.option(side))
    return likely[0]


def _looks_like_stars(numbers: list[float]) -> bool:
    return len(numbers) >= 20 and len(set(numbers)) > 1 and all(abs(number) <= 10 for number in numbers)


def _check_guessed_rating(table: Table, roles: Roles, left: list[int]) -> None:
    """Refuse a rating column that was taken by its position, if the values speak against it."""
    label = table.label(roles["rating"])
    remedy = table.option("rating")
    if looks_like_times(table.sample(roles["rating"])):
        raise unclear(table, f"{label} looks like times or ids, not ratings", remedy, NoRatingsError)
    numbers = numbers_among(table.sample(roles["rating"]))
    like_ids = len(set(numbers)) > 15 and max(numbers) > 100 and all(number.is_integer() for number in numbers)
    for rival in [roles["item"], *left] if like_ids else left:
        if _looks_like_stars(numbers_among(table.sample(rival))):
            raise unclear(table, f"the ratings may be {label} or {table.label(rival)}", remedy)
    if len(left) > 1 and not looks_like_times(table.sample(left[0])):
        raise unclear(table, "it is not clear which column is the rating", f"{remedy} or {table.option('matrix')}")


def _are_event_words(table: Table, column: int) -> bool:
    usual = EVENT_WEIGHTS.keys() | set(map(plain_name, table.options.event_weights or ()))
    words = [plain_name(value) for value in table.sample(column) if isinstance(value, str) and value.strip()]
    return 2 * sum(word in usual for word in words) > len(words)


def _could_be_rating(table: Table, column: int) -> bool:
    """Whether a column holds small numbers, or a few words such as good and bad."""
    values = [value for value in table.sample(column) if not is_missing(value)]
    if numbers := numbers_among(values):
        return any(abs(number) <= 100 for number in numbers)
    return 0 < len(set(map(str, values))) <= 12


def _event_roles(table: Table, named: Roles) -> Roles | None:
    """The roles of a table of events. None if it has a column to take as the rating."""
    roles = {role: column for role, column in named.items() if role != "rating"}
    lacking = [role for role in PAIR if role not in roles]
    spare = []
    for column in free_columns(table, named)[len(lacking) :]:
        if looks_like_times(table.sample(column)):
            if not ignores_times(table):
                roles.setdefault("time", column)
        elif "event" not in roles and _are_event_words(table, column):
            roles["event"] = column
        elif not all(map(is_missing, table.sample(column))):
            spare.append(column)
    options = table.options
    if spare and not options.events and options.weight is None and options.event is None:
        is_weighted = "weight" in roles or "event" in roles
        if not is_weighted and (lacking or len(spare) == 1) and numbers_among(table.sample(spare[0])):
            return None
        if not (lacking and table.header) and (lacking or any(_could_be_rating(table, column) for column in spare)):
            remedy = f"{table.option('rating')}, {table.option('weight')} for counts, or {table.option('events')}"
            raise unclear(table, "no column has a usual name for the rating", f"{remedy} if there are no ratings")
    fill_by_position(table, roles, PAIR)
    has_fractions = not all(number.is_integer() for number in numbers_among(table.sample(roles["item"])))
    if "item" in lacking and has_fractions and not options.events:
        problem = f"{table.label(roles['item'])} looks like ratings, so a column of users or items is missing"
        raise unclear(table, problem, f"{table.option('events')} if it holds items")
    return roles


def rating_roles(table: Table, taken: Roles | None = None) -> Roles:
    """By position, the columns are the user, the item, the rating and perhaps the time. Events have no rating."""
    options = table.options
    needed = (*PAIR, "rating")
    of_events = () if options.events is False else ("weight", "event")
    roles = named_columns(table, (*needed, "time", *of_events), taken)
    expects_ratings = "rating" in roles or options.events is False or options.unrated is not None or options.scale
    if (options.events or not expects_ratings) and (events := _event_roles(table, roles)):
        return events
    if options.weight is None and "event" not in roles:
        roles.pop("weight", None)
    if table.header and all(role in roles for role in needed):
        return roles
    is_guessed = "rating" not in roles
    left = fill_by_position(table, roles, needed)
    has_last_numbers = is_guessed and len(left) == 1 and numbers_among(table.sample(left[0]))
    if has_last_numbers and looks_like_times(table.sample(roles["rating"])):
        roles["rating"], left[0] = left[0], roles["rating"]
    if is_guessed:
        _check_guessed_rating(table, roles, left)
    if left and "time" not in roles and not ignores_times(table):
        if options.date_format or has_last_numbers or looks_like_times(table.sample(left[0])):
            roles["time"] = left[0]
        elif not all(map(is_missing, table.sample(left[0]))):
            label = table.label(left[0])
            table.notes.append(f"ignored {label}, which does not look like times (see {table.option('time')})")
    return roles


def pair_roles(table: Table) -> Roles:
    """By position, the user and the item, and then a time, a rating, or a rating and a time. Ratings are left out."""
    roles = named_columns(table, (*PAIR, "time"))
    if ratings := best_named(table, "rating", roles):
        roles["rating"] = ratings[0]
    if not table.header or not all(role in roles for role in PAIR):
        left = fill_by_position(table, roles, PAIR)
        times = [column for column in left[:2] if looks_like_times(table.sample(column))]
        last_numbers = numbers_among(table.sample(left[1])) if len(left) == 2 else []
        if left and (table.options.date_format or (last_numbers and not _looks_like_stars(last_numbers))):
            times.append(left[-1])
        if times and not ignores_times(table):
            roles.setdefault("time", times[0])
    roles.pop("rating", None)
    return roles


def prediction_roles(table: Table) -> Roles:
    """The user, the item and, in the role of the rating, the prediction. A true rating beside it is left out."""
    roles = named_columns(table, PAIR)
    if table.options.rating is not None:
        roles["rating"] = chosen_column(table, "rating")
    spare = fill_by_position(table, roles, PAIR)
    spare = [column for column in spare if numbers_among(table.sample(column))]
    spare = [column for column in spare if not looks_like_times(table.sample(column))]
    likely = [column for column in spare if plain_name(table.label(column)).startswith(("pred", "est"))] or spare
    if "rating" not in roles and len(likely) != 1:
        raise unclear(table, "it is not clear which column is the prediction", table.option("rating"))
    return roles if "rating" in roles else roles | {"rating": likely[0]}
