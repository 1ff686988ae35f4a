"""What made a run, and how to repeat it."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

from ensemble.reporting.standings import ReportedRun
from ensemble.reporting.stored import reading
from ensemble.storage.results import Record, read_record
from ensemble.storage.run_folder import EXPERIMENT, RECORD


class Provenance(NamedTuple):
    run: ReportedRun
    record: Record | None
    experiment: str  # the text of its file
    commands: list[str]  # none if its data was in no file


def _experiment_text(folder: Path) -> str:
    """A link is not followed, or a stranger's folder could put one of the reader's files on the page."""
    path = folder / EXPERIMENT
    if path.is_symlink() or not path.is_file():
        return ""
    with reading(path):
        return path.read_text("utf-8")


def _as_argument(path: Path) -> str:
    """For a shell in the present folder. The page gives away no more of the reader's path than it must."""
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    text = path.as_posix()
    return shlex.quote(f"./{text}" if text.startswith("-") else text)


def _commands(folder: Path, experiment: str) -> list[str]:
    if not re.search("^data:", experiment, re.MULTILINE):
        return []
    flag = " --allow-code" if re.search(r"\bmodel: \S+:\w", experiment) else ""
    return [
        f"ensemble run {_as_argument(folder / EXPERIMENT)} --out again{flag}",
        f"ensemble verify {_as_argument(folder)}{flag}",
    ]


def provenance_of(run: ReportedRun, most_characters: int) -> Provenance:
    """The experiment's text is cut off after `most_characters`."""
    first_folder = run.single_folders[0]
    record = read_record(first_folder) if (first_folder / RECORD).is_file() else None
    text = _experiment_text(run.folder)
    commands = _commands(run.folder, text)
    if len(text) > most_characters:
        text = f"{text[:most_characters]}\n# ... the rest is in {EXPERIMENT}"
    return Provenance(run, record, text, commands)
