"""What a column of attributes can hold. `--help` names the kinds, so this module does without NumPy."""

from typing import Literal

AttributeKind = Literal["category", "labels", "text", "number", "date", "flag", "embedding", "ignore"]
