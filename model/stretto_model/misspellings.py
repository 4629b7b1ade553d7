"""Guesses which name was meant."""

from collections.abc import Iterable
from difflib import get_close_matches
from unicodedata import normalize


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A question that names the closest known name, or nothing if none is close."""
    # An accent may be typed as part of its letter or after it, and both look the same.
    names = {normalize("NFC", name): name for name in known}
    if not (close := get_close_matches(normalize("NFC", word[:100]), names, n=1)):
        return ""
    meant = names[close[0]]
    if meant != word and close[0] == normalize("NFC", word):
        return f"Did you mean {meant!r}? It looks the same, but is encoded differently."
    return f"Did you mean {meant!r}?"
