"""Which words of a Czech text a rewrite may touch."""

import re
from collections.abc import Sequence

from czlm_eval.generation.czech import NUMERAL

# One word between spaces, with any punctuation around it. Addresses, codes and compounds do not match.
LONE_WORD = re.compile(r"(?<!\S)[^\w\s@#]*([^\W\d_]+)[^\w\s]*(?!\S)")


def is_ordinary(word: str) -> bool:
    """Neither a number nor a possible name. A capital protects a word even at the start of a sentence."""
    return word.isalpha() and word.islower() and not NUMERAL.fullmatch(word)


def changeable(text: str, keep: Sequence[str]) -> list[tuple[int, int]]:
    """Where the ordinary words are, outside every occurrence of a phrase in `keep`."""
    patterns = (r"\s+".join(map(re.escape, phrase.split())) for phrase in keep if phrase.strip())
    kept = [
        match.span(1)
        for pattern in patterns
        for match in re.finditer(rf"(?<!\w)(?=({pattern}))", text, re.IGNORECASE)
    ]
    spans = [word.span(1) for word in LONE_WORD.finditer(text) if is_ordinary(word[1])]
    return [(start, end) for start, end in spans if not any(start < to and since < end for since, to in kept)]
