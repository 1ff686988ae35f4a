import sys

import pytest

from ensemble.scheduling.backend import usable_cores
from ensemble.scheduling.cluster.connection import UnsafeStartError, check_local_start


def _why_no_local_ray():
    try:
        check_local_start()
    except UnsafeStartError as error:
        return str(error)
    return "one core starts no Ray" if usable_cores(None) < 2 else ""


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
with_local_ray = pytest.mark.skipif(bool(_why_no_local_ray()), reason=_why_no_local_ray())
