"""Writing a run folder. The results come last, so a folder that has them has the rest."""

import contextlib
from collections.abc import Iterator
from typing import BinaryIO

from ensemble.experiment.files import experiment_text
from ensemble.experiment.schema import Experiment
from ensemble.running.objective import Dump, Outcome
from ensemble.storage import run_folder as names
from ensemble.storage.dumps import write_dump
from ensemble.storage.files import replacing
from ensemble.storage.model_format import write_model
from ensemble.storage.results import Record
from ensemble.storage.run_folder import RunFolder
from members.data import NO_TIME


def _write_dump(dump: Dump, file: BinaryIO) -> None:
    import pyarrow as pa

    queries, columns = dump
    pairs = queries.pairs
    table = {
        "user": pa.array(queries.user_ids.ids).take(pairs.users),
        "item": pa.array(queries.item_ids.ids).take(pairs.items),
    }
    if pairs.dated:
        table["time"] = pa.array(pairs.times.astype("datetime64[s]"), mask=pairs.times == NO_TIME)
    write_dump(pa.table(table | dict(columns)), file)


def write_outputs(folder: RunFolder, outcome: Outcome, experiment: Experiment, record: Record) -> None:
    """Everything but the results and the report. Those of an earlier run are removed."""
    # These files take their places only once the model has, so a disk that fills leaves the earlier run whole.
    with contextlib.ExitStack() as unfinished:
        written = []

        @contextlib.contextmanager
        def new_file(name: str) -> Iterator[BinaryIO]:
            written.append(name)
            file = unfinished.enter_context(replacing(folder.claim(name)))
            yield file
            file.flush()

        for part, dump in outcome.dumps.items():
            with new_file(names.PREDICTIONS[part]) as file:
                _write_dump(dump, file)
        if outcome.submission is not None:
            from ensemble.data.netflix import write_submission

            with new_file(names.SUBMISSION) as file:
                write_submission(outcome.dumps["qualifying"].queries, outcome.submission, file)
        with new_file(names.EXPERIMENT) as file:
            file.write(experiment_text(experiment, folder.path).encode())
        with new_file(names.RECORD) as file:
            file.write(record.text().encode())
        if outcome.model:
            write_model(outcome.model.parts(), folder.claim(names.MODEL))
        else:
            folder.remove(names.MODEL)
        for name in (names.RESULTS, names.REPORT, names.SUBMISSION, *names.PREDICTIONS.values()):
            if name not in written:
                folder.remove(name)
