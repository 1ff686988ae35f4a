"""A finished run, as users hold it."""

from typing import TYPE_CHECKING

from ensemble.errors import NOT_SERVED, InputError
from ensemble.reporting import table_text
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
        results: The content of its `results.json`, with each key as an attribute.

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
        if isinstance(self.results, ExperimentResults) and not self.results.served:
            raise InputError(f"the run saved no model: member {self.results.unservable[0]!r} {NOT_SERVED}")
        return load(self.folder)

    @property
    def succeeded(self) -> bool:
        """Whether no member failed and no target was missed."""
        return not self.results.failures and all(verdict.status != "missed" for verdict in self.results.targets)

    def __repr__(self) -> str:
        return f"<Run {self.results.title!r} in {self.folder}>"

    def to_markdown(self, baseline: str | None = None) -> str:
        """The leaderboard as a Markdown table, with the best figures in bold and the deviations over folds.

        Args:
            baseline: The name of a row. Every other row is tested against it, and the caption says how.

        Returns:
            A caption, and then the table.

        Example:
            >>> "| biases |" in run.to_markdown(baseline="biases")
            True
        """
        return table_text([self], "markdown", baseline)

    def to_csv(self, baseline: str | None = None) -> str:
        """The leaderboard as CSV, with every digit and the deviations over folds.

        Args:
            baseline: The name of a row. Every other row is tested against it, and its p-values get columns.

        Returns:
            A line of headings, and a line for each row.

        Example:
            >>> "qualifying_rmse_p" in run.to_csv(baseline="biases")
            True
        """
        return table_text([self], "csv", baseline)

    def to_latex(self, baseline: str | None = None) -> str:
        """The leaderboard as a LaTeX table, with the best figures in bold and the deviations over folds.

        Args:
            baseline: The name of a row. Every other row is tested against it, and the caption says how.

        Returns:
            A `table` environment that needs no package.

        Example:
            >>> print(run.to_latex(baseline="biases").splitlines()[-1])
            \\end{table}
        """
        return table_text([self], "latex", baseline)

    def _repr_html_(self) -> str:
        """A reproduction spans several data sets, so it has verdicts to show and no one ranking."""
        if isinstance(self.results, ReproductionResults):
            return str(self.targets.to_html(index=False))
        return table_text([self], "notebook")
