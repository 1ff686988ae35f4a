"""Words for events, and what each weighs."""

from typing import Any

from ensemble.data.reading.names import plain_name

_WORDS = {
    1: "view viewed pageview pv detail click clicked visit open play played listen watch watched read checkin",
    2: "like liked favorite favourite fav save saved bookmark wishlist addtowishlist share shared download",
    3: "cart addtocart addcart basket addtobasket checkout",
    5: "purchase purchased buy bought order ordered transaction",
}
USUAL_WEIGHTS = {word: float(weight) for weight, words in _WORDS.items() for word in words.split()}


def are_event_words(values: list[Any]) -> bool:
    """Whether most of a column's first words are usual ones for events."""
    words = [plain_name(value) for value in values if isinstance(value, str) and value.strip()]
    return 2 * sum(word in USUAL_WEIGHTS for word in words) > len(words)
