"""Minimal pairs from a Czech treebank.

They come in twins: two sentences exchange their forms of one word. Each form is then right once and wrong
once, so a model that ignores the context scores exactly 50.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

from czlm_eval.digests import digest
from czlm_eval.examples import Example, tidy
from czlm_eval.readers.tagged import Line, conllu_sentences
from czlm_eval.settings import TaskSettings
from czlm_eval.tasks.minimal_pairs.agreement import RULES, Slot, Word

MOST_TWINS = 250
"""Of each kind."""
MOST_OF_ONE_WORD = 10
"""Twins, so that "je" and "jsou" do not make up their whole kind."""
MOST_WORDS = 40


@dataclass(frozen=True, slots=True)
class Pair(Example):
    changed: int = field(default=0, compare=False)
    """The character at which the word that differs begins."""


class Site(NamedTuple):
    """A slot in its sentence."""

    slot: Slot
    text: str
    start: int
    form: str
    place: str

    def with_form(self, other: str, kind: str) -> Pair:
        other = other.capitalize() if self.text[self.start].isupper() else other
        bad = self.text[: self.start] + other + self.text[self.start + len(self.form) :]
        return Pair((self.text, bad), kind, self.place, changed=self.start)


def pairs_of(files: Iterable[Path], task: TaskSettings) -> list[Example]:
    sites = defaultdict[str, dict[tuple[str, int], Site]](dict)
    for file in files:
        for lines, rows in conllu_sentences(file, task):
            for kind, site in _sites(lines, rows) if len(rows) <= MOST_WORDS else ():
                sites[kind][site.text, site.start] = site
    return [
        own.with_form(other.form, kind)
        for kind in RULES
        for twin in _twins(sites[kind].values())
        for own, other in (twin, twin[::-1])
    ]


def _twins(sites: Iterable[Site]) -> list[tuple[Site, Site]]:
    """Every word's first twin comes before any word's second. The files' order does not matter."""
    words = defaultdict[object, list[Site]](list)
    for site in sorted(sites, key=lambda site: digest([site.text, site.start])):
        words[site.slot.paradigm].append(site)
    ranked = [(rank, twin) for own in words.values() for rank, twin in enumerate(_matched(own))]
    return [twin for _, twin in sorted(ranked, key=lambda each: each[0])[:MOST_TWINS]]


def _matched(sites: list[Site]) -> Iterator[tuple[Site, Site]]:
    taken: set[int] = set()
    for (i, one), (j, other) in combinations(enumerate(sites[: 20 * MOST_OF_ONE_WORD]), 2):
        clash = one.slot.needs.isdisjoint(other.slot.offers) and other.slot.needs.isdisjoint(one.slot.offers)
        if (
            clash
            and one.form != other.form
            and taken.isdisjoint((i, j))
            and len(taken) < 2 * MOST_OF_ONE_WORD
        ):
            taken |= {i, j}
            yield one, other


def _sites(lines: list[Line], rows: list[Line]) -> Iterator[tuple[str, Site]]:
    text, starts = _spelt(lines)
    for number, word in _tree(rows).items():
        start = starts.get(number, len(text))
        # Not a part of a multiword token, and not a word in capitals.
        if word.form.isalpha() and text.startswith((word.form, word.form.capitalize()), start):
            for kind, rule in RULES.items():
                yield from ((kind, Site(slot, text, start, word.form, lines[0].place)) for slot in rule(word))


def _tree(rows: list[Line]) -> dict[str, Word]:
    """The words by their IDs."""
    words, heads = {}, {}
    for place, row in enumerate(rows):
        number, form, lemma, upos, _, features, heads[number], relation, *_ = map(tidy, row.cells)
        named = dict(feature.partition("=")[::2] for feature in features.split("|"))
        words[number] = Word(place, form.lower(), lemma, upos, named, relation)
    for number, word in words.items():
        if head := words.get(heads[number]):
            word.head = head
            head.children.append(word)
    return words


def _spelt(lines: list[Line]) -> tuple[str, dict[str, int]]:
    """The sentence as it was written, and where each of its tokens starts, by ID."""
    text, starts, covered = "", {}, 0
    for number, form, *_, misc in (map(tidy, line.cells) for line in lines if line.cells):
        first, _dash, last = number.partition("-")
        if first.isdecimal() and int(first) > covered:
            starts[number], covered = len(text), int(last if last.isdecimal() else first)
            text += form + " " * ("SpaceAfter=No" not in misc)
    return text.rstrip(), starts
