import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ensemble.data.reading.cells.ids import read_ids
from ensemble.data.reading.sources.frames import MemoryTable
from ensemble.data.reading.table import Column
from ensemble.data.vocabulary import Vocabulary

NUMBERS = st.lists(st.integers(-5, 20) | st.integers(-(2**63), 2**63 - 1), unique=True)


@given(NUMBERS, NUMBERS)
def test_numbers_are_found_where_their_texts_would_be(known, asked):
    expected = [known.index(number) if number in known else -1 for number in asked]
    for vocabulary in (Vocabulary(np.array(known, np.int64)), Vocabulary(list(map(str, known)))):
        assert vocabulary.positions(Vocabulary(np.array(asked, np.int64))).tolist() == expected
        assert vocabulary.positions(Vocabulary(list(map(str, asked)))).tolist() == expected


@pytest.mark.parametrize(
    "text", ["012", "+12", "1_2", "\N{ARABIC-INDIC DIGIT ONE}\N{ARABIC-INDIC DIGIT TWO}", "x", "9" * 30]
)
def test_another_spelling_is_another_id(text):
    assert Vocabulary([text, "7"]).positions(Vocabulary(np.array([12, 7]))).tolist() == [-1, 1]


def test_batches_of_numbers_and_of_text_are_numbered_as_one():
    rng = np.random.default_rng(0)
    batches = [rng.integers(900, size=600), rng.integers(2000, size=700, dtype=np.uint16), ["5", "five"]]
    batches += [rng.integers(3000, size=800), np.full(600, 2**64 - 1, np.uint64)]
    vocabulary, positions = read_ids([Column(MemoryTable("ids", None, None), cells) for cells in batches])
    texts = [str(cell) for cells in batches for cell in cells]
    assert vocabulary.ids == list(dict.fromkeys(texts))
    assert vocabulary.texts(positions).tolist() == texts
