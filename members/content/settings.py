"""The settings that both content members share."""

from pydantic import Field, NonNegativeFloat

from members.contract import Cost, Settings, Shape

_WEIGHTS = "How much each group of the {} attributes counts, and last how much their pairs do. Learnt if not given."


class RegressionSettings(Settings):
    most_examples: int = Field(
        12_000, ge=10, description="It learns from at most this many users or items, those with the most rows."
    )
    user_weights: list[NonNegativeFloat] | None = Field(None, description=_WEIGHTS.format("users'"))
    item_weights: list[NonNegativeFloat] | None = Field(None, description=_WEIGHTS.format("items'"))

    def regression_cost(self, shape: Shape, width: int) -> Cost:
        examples = min(self.most_examples, shape.items)
        return Cost(4e4 * min(examples, 6000) + 16 * width * (shape.users + shape.items), 1e-4 * examples)
