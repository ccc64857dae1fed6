"""The words of a Czech sentence whose form the grammar fixes.

Many Czech forms have several readings, and a treebank gives only the one that was meant. So each rule here
takes only words for which the other form is wrong under every reading.
"""

from collections.abc import Callable, Iterator, Set
from dataclasses import dataclass, field
from typing import NamedTuple

ADJECTIVE_ENDINGS = {
    "Nom": ("ý", "á"),
    "Gen": ("ého", "é"),
    "Dat": ("ému", "é"),
    "Acc": ("ý", "ou"),
    "Loc": ("ém", "é"),
    "Ins": ("ým", "ou"),
}
"""Masculine and feminine, in the singular."""
PREPOSITIONS = {
    "Gen": "bez do od z ze u během podle",
    "Dat": "k ke ku kvůli proti",
    "Acc": "pro přes",
    "Loc": "při",
    "Loc Acc": "v ve na o po",
    "Ins Gen": "s se",
    "Ins Acc": "nad pod před mezi",
}
"""By the cases that they can take."""
LIKE_ZENA = {"ami": "Ins", "ách": "Loc", "ám": "Dat", "ou": "Ins", "u": "Acc", "y": "Gen Acc", "ě": "Dat Loc"}
LIKE_HRAD = {
    "ech": "Loc",
    "ích": "Loc",
    "em": "Ins",
    "ům": "Dat",
    "ů": "Gen",
    "u": "Gen Dat Loc",
    "y": "Acc Ins",
}
"""The cases that an ending can mark, apart from those that follow no preposition. Also for město."""
WITH_A_DUAL = ("ruka", "noha")
TIMES = ("ráno", "večer", "den", "noc", "týden", "měsíc", "rok", "čas", "čtvrtek", "pátek")
"""These can be read as adverbials."""
LIKE_A_DATIVE = ("ci", "či", "ři", "ži", "ši", "ji", "li", "ovi")


@dataclass
class Word:
    place: int
    form: str
    """In lower case."""
    lemma: str
    upos: str
    features: dict[str, str]
    relation: str
    head: "Word | None" = field(default=None, repr=False)
    children: list["Word"] = field(default_factory=list, repr=False)

    def has(self, **features: str) -> bool:
        return features.items() <= self.features.items()

    def children_as(self, *relations: str) -> list["Word"]:
        return [child for child in self.children if child.relation.partition(":")[0] in relations]


class Slot(NamedTuple):
    paradigm: tuple[str | None, ...]
    """Equal for words whose forms may be exchanged."""
    needs: Set[str]
    """What its sentence allows there."""
    offers: Set[str]
    """What its own form can be read as."""


def adjective_and_noun(word: Word) -> Iterator[Slot]:
    noun, case = word.head, word.features.get("Case", "")
    if not (noun and (word.upos, word.relation, noun.upos) == ("ADJ", "amod", "NOUN")):
        return
    if (
        noun.place != word.place + 1
        or case not in ADJECTIVE_ENDINGS
        or not noun.has(Number="Sing", Case=case)
    ):
        return
    for gender, ending in zip(("Masc", "Fem"), ADJECTIVE_ENDINGS[case], strict=True):
        # In "nové stroje", the feminine ending would be a masculine plural.
        could_be_plural = gender == "Masc" and case == "Gen" and not noun.form.endswith(("a", "u"))
        if noun.has(Gender=gender) and word.form.endswith(ending) and not could_be_plural:
            yield Slot((word.form.removesuffix(ending), case), {gender}, {gender})


def subject_and_verb(word: Word) -> Iterator[Slot]:
    number = word.features.get("Number", "")
    # Verbs like "prosí" have one form for both numbers.
    if word.has(Person="3", Mood="Ind") and not (number == "Sing" and word.form.endswith("í")):
        subject = _subject_of(word)
        if subject and subject.has(Number=number):
            paradigm = word.lemma, word.features.get("Polarity"), word.features.get("Tense")
            yield Slot(paradigm, {number}, {number})


def past_gender(word: Word) -> Iterator[Slot]:
    if word.has(Tense="Past", VerbForm="Part") and (subject := _subject_of(word)):
        for gender, ending in ("Masc", "l"), ("Fem", "la"):
            if subject.has(Gender=gender, Number="Sing") and word.form.endswith(ending):
                yield Slot((word.lemma, word.features.get("Polarity")), {gender}, {gender})


def case_after_preposition(word: Word) -> Iterator[Slot]:
    if word.upos != "NOUN" or word.form == word.lemma or word.lemma in WITH_A_DUAL:
        return
    if word.has(Gender="Fem"):
        endings = LIKE_ZENA if word.lemma.endswith("a") else {}
    else:
        endings = LIKE_HRAD if word.has(Animacy="Inan") or word.lemma.endswith("o") else {}
    offers = next((set(cases.split()) for end, cases in endings.items() if word.form.endswith(end)), set())
    before = [each.form for each in word.children_as("case") if each.place == word.place - 1]
    for cases, prepositions in PREPOSITIONS.items():
        if set(before) & set(prepositions.split()) and word.features.get("Case") in offers & set(
            cases.split()
        ):
            yield Slot((word.lemma,), set(cases.split()), offers)


RULES: dict[str, Callable[[Word], Iterator[Slot]]] = {
    "adjective and noun": adjective_and_noun,
    "subject and verb": subject_and_verb,
    "past gender": past_gender,
    "case after a preposition": case_after_preposition,
}


def _subject_of(verb: Word) -> Word | None:
    """One noun that shows its number, and that cannot be taken for the object of an unspoken subject."""
    clause = verb.head if verb.upos == "AUX" else verb
    # In "problém jsou peníze", the verb agrees with the predicate.
    if clause is None or clause.upos not in ("VERB", "ADJ") or len(clause.children_as("nsubj")) != 1:
        return None
    (subject,) = clause.children_as("nsubj")
    if subject.upos != "NOUN" or not subject.has(Case="Nom") or subject.children_as("conj", "nummod", "nmod"):
        return None
    # "Práce" has no number, "soudce" is an accusative too, and "muži" a dative.
    if subject.form.endswith(("í", "e", "ě", *LIKE_A_DATIVE)) or subject.lemma in TIMES:
        return None
    # In "zůstala host", the noun is a predicate. In "účtují a odpisuje nájemce", it is the second verb's.
    if subject.place > clause.place and (clause.lemma == "zůstat" or clause.children_as("conj")):
        return None
    unlike_accusative = subject.has(Animacy="Anim") or (subject.has(Gender="Fem") and subject.form[-1] == "a")
    takes_no_object = clause.upos == "ADJ" or any(own.form == "se" for own in clause.children_as("expl"))
    return subject if unlike_accusative or takes_no_object else None
