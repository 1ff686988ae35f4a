import pytest

from ensemble.data.reading import engine
from ensemble.data.reading.sources import records


@pytest.fixture
def write(tmp_path):
    def write(content, name="ratings.csv", encoding="utf-8"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
        return path

    return write


@pytest.fixture
def rows():
    """Ratings or queries as tuples: the user, the item, and the rating and time where there are any."""

    def rows(data):
        columns = [data.user_ids.texts(data.pairs.users), data.item_ids.texts(data.pairs.items)]
        columns += [data.values] if hasattr(data, "values") else []
        columns += [data.pairs.times] if data.pairs.dated else []
        return list(zip(*(column.tolist() for column in columns), strict=True))

    return rows


@pytest.fixture
def small_blocks(monkeypatch):
    """Send even a small file through Arrow, in many batches."""
    monkeypatch.setattr(records, "SMALL_BYTES", -1)
    monkeypatch.setattr(engine, "_BATCH_CELLS", 2000)
