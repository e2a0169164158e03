"""Writes data/corpus.txt, which stands for a data set that is too large to commit."""

import random
from pathlib import Path


def main() -> None:
    vocabulary = [f"word{number}" for number in range(100)]
    words = random.Random(0).choices(vocabulary, k=1000)
    corpus = Path(__file__).parent / "data" / "corpus.txt"
    corpus.parent.mkdir(exist_ok=True)
    corpus.write_text(" ".join(words))


if __name__ == "__main__":
    main()
