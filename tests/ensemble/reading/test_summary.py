import json

import numpy as np

from ensemble.data.opening import open_ratings
from ensemble.data.reading import read_ratings
from ensemble.data.summary import summarise, summary_text


def test_a_summary_says_what_was_read_and_how(write):
    path = write("Kind;User;Item;Score;Date\nk;a;x;0,1;31/01/2024\nk;a;y;4;\nk;b;x;4;01/02/2024\nk;c;x;0;\n")
    summary = json.loads(json.dumps(summarise(*open_ratings(path, {"unrated": 0}))))
    expected = {"ratings": 3, "users": 3, "items": 2, "unrated": 1, "min": 0.1, "max": 4, "dated": True}
    assert {key: summary[key] for key in expected} == expected
    assert summary["histogram"] == [{"from": 0.1, "to": 0.1, "count": 1}, {"from": 4, "to": 4, "count": 2}]
    text = summary_text(summary)
    for fact in ("separator ';'", "decimal comma", "rating: 'Score'", "(dmy)", "Ignored  'Kind'", "mean 2.7"):
        assert fact in text
    assert "2024-01-31 to 2024-02-01; 2 without" in text


def test_a_fine_scale_is_shown_in_ranges():
    summary = summarise(read_ratings({"user": np.arange(100), "item": np.arange(100), "rating": np.arange(100)}))
    assert [bar["count"] for bar in summary["histogram"]] == [10] * 10
    assert "89.1 to 99" in summary_text(summary)
