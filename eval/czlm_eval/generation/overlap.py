"""chrF and BLEU from sacreBLEU. A gold answer is all of a source's references."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import zip_longest
from typing import Any

import numpy as np

from czlm_eval.metrics import Answers, Floats, Metric


@cache
def _sacre(name: str) -> Any:
    from sacrebleu import BLEU, CHRF

    return CHRF() if name == "chrf" else BLEU(force=True)  # Or it warns of references that are tokenised.


def sentence_chrf(text: str, references: Sequence[str]) -> float:
    return float(_sacre("chrf").sentence_score(text, references).score)


def _streams(gold: Answers) -> list[Any]:
    return list(zip_longest(*gold))


def _standard(name: str, gold: Answers, predicted: Answers) -> float:
    return float(_sacre(name).corpus_score(predicted, _streams(gold)).score / 100)


# sacreBLEU's own bootstrap uses these two private methods. It offers no public way to a text's counts.
def _tally(name: str, gold: Answers, predicted: Answers) -> Floats:
    return np.array(_sacre(name)._extract_corpus_statistics(predicted, _streams(gold)), dtype=float)


def _from_sums(name: str, sums: Floats) -> Floats:
    scores = [_sacre(name)._compute_score_from_stats(row).score for row in np.atleast_2d(sums).tolist()]
    return np.reshape(scores, sums.shape[:-1])


CHRF, BLEU = (
    Metric(name, title, partial(_standard, name), partial(_tally, name), partial(_from_sums, name))
    for name, title in [("chrf", "chrF"), ("bleu", "BLEU")]
)
