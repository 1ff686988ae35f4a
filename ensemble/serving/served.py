"""All that a model answers from."""

from typing import NamedTuple

from ensemble.data.vocabulary import Vocabulary
from ensemble.serving.base import Base
from ensemble.serving.new_items import NewItems
from ensemble.serving.overlay import Group, Overlay


class Served(NamedTuple):
    base: Base
    overlay: Overlay
    new_items: NewItems

    @staticmethod
    def of(base: Base, overlay: Overlay) -> "Served":
        return Served(base, overlay, NewItems(base, overlay))

    def groups(self, users: Vocabulary) -> list[Group]:
        return self.overlay.groups(self.base, users)
