import pytest

from ensemble.data.reading.sources import text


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
    """Send all but a file's first rows through Arrow, in many batches."""
    monkeypatch.setattr(text, "FIRST_BLOCK", 400)
    monkeypatch.setattr(text, "BLOCK", 20_000)
