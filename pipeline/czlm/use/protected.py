"""Which words of a Czech text a rewrite may touch."""

import re
from collections.abc import Sequence

# One word between spaces, with any punctuation around it. Addresses, codes and compounds do not match.
LONE_WORD = re.compile(r"(?<!\S)[^\w\s@#]*([^\W\d_]+)[^\w\s]*(?!\S)")

_UNITS = "jedn[ao]|jeden|dva|dvě|dvou|tři|tří|čtyři|čtyř|pěti?|šesti?|sedmi?|osmi?|devět|devíti"
_TEENS_AND_TENS = (
    "deset|(?:jede|dva|tři|čtr|pat|šest|sedm|osm|devate)náct|(?:dva|tři|čtyři)cet"
    "|(?:pa|še|sedm|osm|deva)desát"
)
NUMERAL = re.compile(
    rf"""(?:
        (?:(?:{_UNITS})a?)?(?:{_TEENS_AND_TENS})\w* | (?:dva|tři|čtyři)cát\w+ | desíti | desát\w+
      | {_UNITS} | nul(?:a|y|e|u|ou) | jedn(?:oho|omu|om|ím|é|u|ou|i|y|ěch|ěm|ěmi) | dvěma | ob(?:a|ě|ou|ěma)
      | tř(?:ech|em|emi) | čtyř(?:ech|em|mi) | st(?:o|a|ě|u|em|ech|y) | set | (?:{_UNITS})s(?:et|ta|tě)
      | (?:prvn|třet)í(?:ho|mu|m|ch|mi)?
      | (?:druh|čtvrt|pát|šest|sedm|osm|devát|st)(?:[ýáéí]|ou|é(?:ho|mu|m)|ý(?:m|ch|mi))
      | (?:tisíc|mili[oó]n|miliard|bili[oó]n|desít[ek]|stov[ek])\w*
      | (?:polovin|třetin|čtvrtin|pětin|desetin|procent)\w*
      | půl | čtvrt
    )(?:krát)?""",
    re.VERBOSE,
)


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
