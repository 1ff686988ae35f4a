"""Changing the model in a folder, and what else in it names a user."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from ensemble.errors import InputError
from ensemble.serving.model import Model, load
from ensemble.storage import run_folder as names
from ensemble.storage.dumps import write_dump
from ensemble.storage.files import replacing, write_text
from ensemble.storage.model_format import model_folder, write_model
from ensemble.storage.results import ExperimentResults, StoredRun
from ensemble.storage.run_folder import RunFolder, locked, opened


def _without_rows_of(users: Sequence[str], path: Path) -> None:
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    table = pq.read_table(path, memory_map=False)
    is_theirs = pc.is_in(table["user"], pa.array(users, table["user"].type))
    if pc.any(is_theirs).as_py():
        with replacing(path) as file:
            write_dump(table.filter(pc.invert(is_theirs)), file)


def _without_notes_on(users: Sequence[str], folder: RunFolder) -> None:
    """A note on reading the data may quote an id."""
    results = StoredRun.open(folder.path).results
    if not isinstance(results, ExperimentResults):
        return
    quoted = re.compile("|".join(rf"(?<!\w){re.escape(user)}(?!\w)" for user in users))
    notes = [note for note in results.data.notes if not quoted.search(note)]
    if len(notes) < len(results.data.notes):
        write_text(folder.claim(names.RESULTS), results.changed(data=results.data.changed(notes=notes)).text())
        folder.remove(names.REPORT)


def _forget_in_run(users: Sequence[str], folder: RunFolder) -> None:
    folder.clear_cache()
    for name in names.PREDICTIONS.values():
        if (folder.path / name).is_file():
            _without_rows_of(users, folder.claim(name))
    if (folder.path / names.RESULTS).is_file():
        _without_notes_on(users, folder)


def _run_folder_of(model: Path) -> Path | None:
    return model.parent if model.name == names.MODEL and (model.parent / names.LEDGER).is_file() else None


def update_folder(
    path: Path, change: Callable[[Model], Model], forgotten: Sequence[str], out: Path | None, allow_code: bool
) -> Model:
    """Readers see the old model or the new one. It changes last, so an update that is cut off can be repeated."""

    def changed() -> Model:
        model = change(load(path, allow_code=allow_code))
        return model.without_users(forgotten) if forgotten else model

    own = model_folder(path).resolve()
    run = _run_folder_of(own)
    if out is not None and out.resolve() not in (own, run):
        if run and run in out.resolve().parents:
            raise InputError(f"{out} is inside the run's folder; give a folder of its own")
        model = changed()
        model.save(out)
        return model
    if run is None:
        with locked(own):
            model = changed()
            write_model(model.parts(), own)
        return model
    with opened(run, [names.MODEL]) as folder:
        model = changed()
        if forgotten:
            _forget_in_run(forgotten, folder)
        write_model(model.parts(), folder.claim(names.MODEL))
    return model
