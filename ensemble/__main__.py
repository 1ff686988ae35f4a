"""`python -m ensemble`. Python puts the current folder first on the path, where a user's `blend.py` would hide ours."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from ensemble.cli import main

main()
