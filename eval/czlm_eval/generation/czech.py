"""The forms of Czech names and numerals, from their endings alone."""

import re
from functools import lru_cache
from itertools import product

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
NOT_A_COUNT = re.compile(r"jed[en]\w*|prvn\w+|druh\w+|ob(?:a|ě|ou|ěma)|procent\w*|půl|čtvrt")
"""Numerals that are more often plain words: `jedna restaurace`, `na druhé straně`, `pražská čtvrť`."""

PREPOSITIONS = frozenset("do k ke na nad od pod před při u v ve z za ze".split())  # noqa: SIM905
CASES = 5
_SOFT = "e|ě|i i|ovi -|e i|ovi em|í"
_HARD = "a|u u|ovi -|a u|ovi|ě em"
PARADIGMS = {
    "á": "é é ou é ou",
    "ý": "ého ému ý|ého ém ým",
    "é": "ého|ých ému|ým é ém|ých ým|ými",
    "í": "í|ího|ích í|ímu|ím í|ího í|ím|ích í|ím|ími",
    "ův": "ova ovu ův ově|ovu ovým",
    "a": "y ě|ovi u ě|ovi ou",
    "o": "a u|ovi o|a ě|u|ovi em",
    "e": "e|í|- i|ím e|i i|ích í|em|emi",
    "ě": "ě|í i|ím ě|i i|ích í|ěm|ěmi",
    "y": "-|ých ům|ám|ým y ech|ách|ích|ých y|ami|ými",
}
"""By a word's ending, those of the genitive, dative, accusative, locative and instrumental. `-` is none.

A name's gender is unknown, so they cover every paradigm with that ending, and the model chooses.
"""
SOFTENED = {"chě": "še", "kě": "ce", "hě": "ze", "gě": "ze", "rě": "ře", "ďě": "dě", "ťě": "tě", "ňě": "ně"}
SPELLING = SOFTENED | {f"{letter}ě": f"{letter}e" for letter in "cčjlřsšxzž"}
SPELLING |= {soft + vowel: hard + vowel for soft, hard in ("ďd", "ťt", "ňn") for vowel in "ií"}
SPELLING |= {"ďe": "dě", "ťe": "tě", "ňe": "ně", "ďy": "di", "ťy": "ti", "ňy": "ni"}
SPELLING |= {f"{letter}y": f"{letter}i" for letter in "čjřšž"}
ENDING = re.compile(r"(?<=...)(?:[éí](?:ho|mu)|[ýíáe](?:ch|mi|m)|ém|ou|[aáeéěiíouůyý])$")


def is_count(word: str) -> bool:
    """Whether a word is a number in letters."""
    return bool(NUMERAL.fullmatch(word.lower())) and not NOT_A_COUNT.fullmatch(word.lower())


def stem(word: str) -> str:
    return ENDING.sub("", word.lower())


@lru_cache(maxsize=4096)
def inflections(name: str) -> tuple[str, ...]:
    """The name in every case. Its words agree, and those from a preposition on stay: `v Kočáru z Vídně`."""
    words = name.split()
    end = next((at for at, word in enumerate(words) if word.lower() in PREPOSITIONS), len(words))
    forms = [name]
    for case in range(CASES):
        choices = [_in_case(word, case) for word in words[:end]]
        for at, word in enumerate(words[: end - 1] if end else ()):
            if word[-1] not in "aáeěiíoyý":  # A foreign word may stay: `v Green Spiritu`, `do Café Savoy`.
                choices[at].append(word)
        forms += [" ".join([*chosen, *words[end:]]) for chosen in product(*choices)]
    return tuple(dict.fromkeys(forms))


def _in_case(word: str, case: int) -> list[str]:
    if not word.isalpha() or word.isupper() or word[-1] in "iuů":
        return [word]
    if ending := next((each for each in PARADIGMS if word.endswith(each)), None):
        paradigm, stems = PARADIGMS[ending], [word.removesuffix(ending)]
    else:
        paradigm = _SOFT if word[-1] in "cčďjňřšťž" else f"{_HARD} {_SOFT}" if word[-1] in "lsvxz" else _HARD
        # Plzeň loses its e, and Dvůr has an o.
        stems = [word, re.sub(r"(?<=..)e(?=[cklnňrv]$)", "", word), re.sub(r"ů(?=.$)", "o", word)]
    endings = "|".join(paradigm.split()[case::CASES]).split("|")
    return list(
        dict.fromkeys(_joined(own, end) if end != "-" else stems[0] for own in stems for end in endings)
    )


def _joined(root: str, ending: str) -> str:
    for written, spelt in SPELLING.items():
        if root.endswith(written[:-1]) and ending.startswith(written[-1]):
            return root.removesuffix(written[:-1]) + spelt + ending[1:]
    return root + ending
