import pytest

import ensemble
from support import planted_frame


@pytest.fixture(scope="session")
def frame():
    return planted_frame()


@pytest.fixture(scope="session")
def ratings_csv(frame, tmp_path_factory):
    path = tmp_path_factory.mktemp("ratings") / "ratings.csv"
    frame.to_csv(path, index=False)
    return path


@pytest.fixture(scope="session")
def fast_model(frame):
    return ensemble.fit(frame[:-600], workers=1)
