"""Counts the words of a text."""

from collections import Counter


def most_common(text: str, limit: int) -> list[tuple[str, int]]:
    """Returns the most frequent words, each with its count."""
    words = text.lower().split()
    counts = Counter(words)
    return counts.most_common(limit)
