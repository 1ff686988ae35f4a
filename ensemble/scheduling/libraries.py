"""Whether the libraries that a run needs late will load, asked before anything is trained."""

import ctypes
import importlib
import importlib.util
import sys
from pathlib import Path

from ensemble.errors import EnsembleError

_REMEDIES = {
    "darwin": "install OpenMP with `brew install libomp`",
    "win32": "install the Microsoft Visual C++ Redistributable, which holds OpenMP",
}
_LINUX_REMEDY = "install OpenMP with `apt-get install libgomp1`, or the package libgomp on other systems"


def _load_lightgbm() -> None:
    """Importing LightGBM brings in pandas and scikit-learn, so where possible only its compiled part is loaded."""
    package = importlib.util.find_spec("lightgbm")
    compiled = []
    if package is not None and package.origin is not None:
        compiled = [path for path in Path(package.origin).parent.glob("*/lib_lightgbm.*") if path.suffix != ".lib"]
    if compiled:
        ctypes.CDLL(str(compiled[0]))
    else:
        importlib.import_module("lightgbm")


def check_tree_library() -> None:
    """Make sure that LightGBM, which grows a blend's trees, can be loaded. It needs OpenMP, which pip does not install.

    Raises:
        EnsembleError: With the remedy for this system, if it cannot.
    """
    try:
        _load_lightgbm()
    except (OSError, ImportError) as error:
        remedy = _REMEDIES.get(sys.platform, _LINUX_REMEDY) if isinstance(error, OSError) else "install lightgbm"
        raise EnsembleError(
            f"a blend of this run uses trees, and LightGBM could not be loaded: {error}\n"
            f"Either {remedy}, or choose a preset or blend without trees"
        ) from None
