"""A finished run, read from its folder."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ensemble.errors import InputError, StorageError
from ensemble.storage.run_folder import RESULTS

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

    def to_markdown(self) -> str:
        return self._table("markdown")

    def to_csv(self) -> str:
        return self._table("csv")

    def to_latex(self) -> str:
        return self._table("latex")

    def _repr_html_(self) -> str:
        """A reproduction spans several data sets, so it has verdicts to show and no one ranking."""
        return str(self.targets.to_html(index=False)) if "studies" in self.results else self._table("notebook")

    def _table(self, format: str) -> str:
        from ensemble.reporting import exports
        from ensemble.reporting.standings import Standings

        return (exports.EXPORTS | {"notebook": exports.to_notebook})[format](Standings([self]))
