"""A corpus's way from what was read to what is trained on, summed over its sources."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from czlm.report.runs import RunRecords
from czlm.stages.corpus.report import SCORE_UNIT, Amount, CorpusReport, Example, Reason, Scores

EXAMPLES_SHOWN = 6
BARS, TAIL = 60, 0.002
"""Of a histogram of scores. That share of the text at each end goes into the outermost bar."""


@dataclass(frozen=True)
class Rule:
    """What one reason cost."""

    name: str
    amount: Reason
    examples: list[tuple[str, Example]]
    """Each with its source's name."""


@dataclass(frozen=True)
class Funnel:
    report: CorpusReport
    runs: list[RunRecords]
    """Those that have this corpus."""
    read: Amount
    dropped: list[Rule]
    edited: list[Rule]


@dataclass(frozen=True)
class Selection:
    """What one run's `select` keeps of one source."""

    run: RunRecords
    source: str
    kept_bytes: int
    all_bytes: int
    bars: list[tuple[float, float]]
    """From the lowest scores up: the heights of the dropped and the kept text, at most 1 together."""
    span: tuple[float, float]
    threshold: float
    kept: list[tuple[float, Example]]
    dropped: list[tuple[float, Example]]
    """Both with their scores, the highest first."""


def selections(runs: Sequence[RunRecords]) -> list[Selection]:
    """One for each different corpus, source and share."""
    found = {
        (run.corpus.digest, source.name, share): _selection(run, source.name, source.scores, share)
        for run in reversed(runs)
        if run.corpus
        for source in run.corpus.sources
        if source.scores and source.scores.bytes and (share := run.kept_shares.get(source.name))
    }
    return list(found.values())


def _selection(run: RunRecords, source: str, scores: Scores, share: float) -> Selection:
    threshold = scores.lowest_kept(share)
    low, high = scores.lowest_kept(1 - TAIL), scores.lowest_kept(TAIL)
    values, sizes = np.array(list(scores.bytes.items())).T
    bar = (values.clip(low, high) - low) // ((high - low) // BARS + 1)
    heights = np.stack([np.bincount(bar, sizes * own) for own in (values < threshold, values >= threshold)])
    ranked = sorted(scores.examples, reverse=True)

    def spread(own: list[int]) -> list[tuple[float, Example]]:
        places = np.linspace(0, len(own) - 1, min(len(own), EXAMPLES_SHOWN)).round().astype(int)
        return [(own[place] * SCORE_UNIT, scores.examples[own[place]]) for place in places]

    return Selection(
        run=run,
        source=source,
        kept_bytes=scores.bytes_from(threshold),
        all_bytes=int(sizes.sum()),
        bars=list(map(tuple, (heights / heights.sum(axis=0).max()).T.tolist())),
        span=(low * SCORE_UNIT, high * SCORE_UNIT),
        threshold=threshold * SCORE_UNIT,
        kept=spread([score for score in ranked if score >= threshold]),
        dropped=spread([score for score in ranked if score < threshold]),
    )


def funnels(runs: Sequence[RunRecords]) -> list[Funnel]:
    """One for each different corpus."""
    found: list[Funnel] = []
    for run in runs:
        if (report := run.corpus) and all(report != funnel.report for funnel in found):
            found.append(
                Funnel(
                    report,
                    [other for other in runs if other.corpus == report],
                    sum((source.read for source in report.sources), Amount()),
                    _rules({source.name: source.dropped for source in report.sources}),
                    _rules({source.name: source.edited for source in report.sources}),
                )
            )
    return found


def _rules(by_source: Mapping[str, Mapping[str, Reason]]) -> list[Rule]:
    """The costliest first, with examples taken from each source in turn."""
    rules = []
    for name in dict.fromkeys(name for reasons in by_source.values() for name in reasons):
        found = {source: reasons[name] for source, reasons in by_source.items() if name in reasons}
        turns = zip_longest(*([(source, each) for each in found[source].examples] for source in found))
        examples = [example for turn in turns for example in turn if example]
        rules.append(Rule(name, sum(found.values(), Reason()), examples[:EXAMPLES_SHOWN]))
    return sorted(rules, key=lambda rule: -rule.amount.documents)
