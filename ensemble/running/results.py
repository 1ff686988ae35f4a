"""A finished run, read from its folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ensemble.errors import InputError, StorageError
from ensemble.running.folder import RESULTS

if TYPE_CHECKING:
    import pandas as pd

    from ensemble.serving.model import Model

FORMAT = 1
LEADERBOARD_COLUMNS = (
    "name",
    "kind",
    "probe_rmse",
    "qualifying_rmse",
    "probe_mae",
    "qualifying_mae",
    "epochs",
    "seconds",
)


def read_json(path: Path) -> dict[str, Any]:
    """One of a run folder's JSON files."""
    if not path.is_file():
        raise InputError(f"{path.parent} is not the folder of a finished run: it has no {path.name}")
    try:
        content = json.loads(path.read_bytes())
        newer = content["format"] > FORMAT
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise StorageError(f"{path} is cut off or was altered") from error
    if newer:
        raise InputError(f"{path} is in format {content['format']}, from a later release; upgrade mf-ensemble")
    return content


@dataclass(frozen=True, repr=False)
class Run:
    folder: Path
    results: dict[str, Any]  # results.json

    @staticmethod
    def open(folder: str | Path) -> "Run":
        return Run(Path(folder), read_json(Path(folder) / RESULTS))

    @property
    def leaderboard(self) -> "pd.DataFrame":
        """Best on the probe first."""
        import pandas as pd

        return pd.DataFrame(self.results["leaderboard"]).reindex(columns=list(LEADERBOARD_COLUMNS))

    @property
    def targets(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.results["targets"], columns=["name", "expected", "measured", "tolerance", "status"])

    @property
    def model(self) -> "Model":
        from ensemble.serving.saving import load

        return load(self.folder)

    @property
    def succeeded(self) -> bool:
        """No member failed, and no target was missed."""
        return not self.results["failures"] and all(target["status"] != "missed" for target in self.results["targets"])

    def __repr__(self) -> str:
        return f"<Run {self.results['title']!r} in {self.folder}>"

    def _repr_html_(self) -> str:
        return str(self.leaderboard.to_html(index=False, na_rep="", float_format="{:.4f}".format))
