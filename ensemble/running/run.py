"""A finished run, as users hold it."""

from typing import TYPE_CHECKING

from ensemble.reporting import exports
from ensemble.reporting.standings import Standings
from ensemble.serving.model import Model, load
from ensemble.storage.results import ExperimentResults, ReproductionResults, StoredRun

if TYPE_CHECKING:
    import pandas as pd

_RATING_FIGURES = ["probe_rmse", "qualifying_rmse", "probe_mae", "qualifying_mae"]
_RANKING_FIGURES = [
    f"{part}_{figure}" for figure in ("ndcg", "recall", "mrr", "catalogue_share") for part in ("probe", "qualifying")
]


class Run(StoredRun):
    """What `ensemble.run` and `ensemble.reproduce` give back.

    Attributes:
        folder: Where the run's files are.
        results: The content of its `results.json`.

    Example:
        >>> run = ensemble.run({"data": "ratings.csv", "members": {"biases": "biases"}}, "first-run")
        >>> run.leaderboard.name.tolist()
        ['biases']
    """

    @property
    def leaderboard(self) -> "pd.DataFrame":
        """A table with a row for each member and blend, the best on the probe first.

        For folds or repeated seeds the figures are means, and each has a further column with its standard deviation.
        """
        import pandas as pd

        rows = self.results.leaderboard
        is_ranking = isinstance(self.results, ExperimentResults) and self.results.objective == "ranking"
        figures = [*(_RANKING_FIGURES if is_ranking else _RATING_FIGURES), "epochs", "seconds"]
        table = pd.DataFrame({"name": [row.name for row in rows], "kind": [row.kind for row in rows]})
        for figure in figures:
            table[figure] = pd.Series([getattr(row, figure) for row in rows], dtype=float)
        for figure in figures if any(row.spread for row in rows) else ():
            table[f"{figure}_deviation"] = pd.Series([row.spread.get(figure) for row in rows], dtype=float)
        return table

    @property
    def targets(self) -> "pd.DataFrame":
        """A table of each target's name, expected and measured figure, tolerance, status and comparison."""
        import pandas as pd

        verdicts = [verdict.model_dump() for verdict in self.results.targets]
        return pd.DataFrame(verdicts, columns=["name", "expected", "measured", "tolerance", "status", "comparison"])

    @property
    def model(self) -> Model:
        """The model that the run saved."""
        return load(self.folder)

    @property
    def succeeded(self) -> bool:
        """Whether no member failed and no target was missed."""
        return not self.results.failures and all(verdict.status != "missed" for verdict in self.results.targets)

    def __repr__(self) -> str:
        return f"<Run {self.results.title!r} in {self.folder}>"

    def to_markdown(self) -> str:
        """The leaderboard as a Markdown table."""
        return exports.EXPORTS["markdown"](Standings([self]))

    def to_csv(self) -> str:
        """The leaderboard as CSV."""
        return exports.EXPORTS["csv"](Standings([self]))

    def to_latex(self) -> str:
        """The leaderboard as a LaTeX table."""
        return exports.EXPORTS["latex"](Standings([self]))

    def _repr_html_(self) -> str:
        """A reproduction spans several data sets, so it has verdicts to show and no one ranking."""
        if isinstance(self.results, ReproductionResults):
            return str(self.targets.to_html(index=False))
        return exports.to_notebook(Standings([self]))
