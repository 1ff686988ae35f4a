"""The figures that rows are judged by."""

from dataclasses import dataclass, replace

from ensemble.storage.results import ExperimentResults, Part, Scores


@dataclass(frozen=True)
class Metric:
    key: str  # its fields in `Scores` are `probe_<key>` and `qualifying_<key>`
    name: str
    higher_is_better: bool
    user_total: str  # what a paired test compares for each user, in words

    def field(self, part: Part) -> str:
        return f"{part}_{self.key}"

    def of(self, scores: Scores, part: Part) -> float | None:
        return getattr(scores, self.field(part))

    def gain(self, figure: float, other: float) -> float:
        """By how much the figure is better than the other."""
        return figure - other if self.higher_is_better else other - figure


RMSE = Metric("rmse", "RMSE", higher_is_better=False, user_total="sum of squared errors")
MAE = Metric("mae", "MAE", higher_is_better=False, user_total="sum of absolute errors")
NDCG = Metric("ndcg", "NDCG", higher_is_better=True, user_total="NDCG")
RECALL = Metric("recall", "recall", higher_is_better=True, user_total="recall")
MRR = Metric("mrr", "MRR", higher_is_better=True, user_total="reciprocal rank")


def metrics_of(results: ExperimentResults) -> list[Metric]:
    """The first is the main one, which decides the ranks."""
    if results.objective == "rating":
        return [RMSE, MAE]
    return [replace(metric, name=f"{metric.name}@{results.protocol.list_length}") for metric in (NDCG, RECALL, MRR)]
