"""What a procedure measured."""

from dataclasses import dataclass, field
from typing import Any

from ensemble.storage.results import Data, Failure, Row, StoredRun, StudyRow


@dataclass
class Findings:
    rows: list[StudyRow] = field(default_factory=list)
    data: Data | None = None
    failures: list[Failure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    runs: dict[str, list[StoredRun]] = field(default_factory=dict)  # by name, with a folder for each seed
    skipped_runs: dict[str, str] = field(default_factory=dict)  # by name, with the reason
    missing_data: str = ""  # why nothing could run

    def why_not_run(self, *rows: str | None) -> str:
        """Why one of these rows could not be made. It is empty if nothing stood in their way."""
        for run, reason in self.skipped_runs.items():
            if any(row and row.startswith(f"{run}: ") for row in rows):
                return reason
        return self.missing_data


def study_row(row: Row, **changes: Any) -> StudyRow:
    """A row of a run's leaderboard, as a row of the study's."""
    return StudyRow.model_validate(row.model_dump(exclude_unset=True) | changes)


def measured_row(name: str, probe_rmse: float, **more: Any) -> StudyRow:
    """A row for a model that was tuned and scored on the probe, outside a run."""
    figures = {"probe_rmse": probe_rmse, "fitted_probe_rmse": probe_rmse, "qualifying_rmse": None, "seconds": None}
    return StudyRow.model_validate({"name": name, "kind": "member"} | figures | more)
