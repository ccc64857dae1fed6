"""A repeatable sample of a corpus split, drawn across its sources within a budget of bytes."""

import math
import random
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from czlm.stages.tokens.format import Split
from czlm.stages.tokens.row_groups import RowGroup, row_groups

PASSAGE = 4000
"""In characters. Documents are drawn in passages, so that one long novel cannot fill a source's share."""
SPREAD = 8
"""How many times more text is read than kept, to draw from more places."""
FEWEST_GROUPS = 8

_SPACE = re.compile(r"\s")


def sample(corpus: Path, split: Split, budget: int, keep: Mapping[str, float]) -> Iterator[tuple[str, str]]:
    """Yield (source, passage) pairs of at most `budget` bytes in all."""
    groups = row_groups(corpus, split, keep)
    sizes = {source: sum(group.size for group in own) for source, own in groups.items()}
    # Small sources go first, and what they cannot use passes to the larger ones.
    for source in sorted(sizes, key=sizes.__getitem__):
        quota = _share(source, sizes, budget)
        for passage in _draw(corpus, groups[source], quota):
            budget -= len(passage.encode())
            yield source, passage
        del sizes[source]


def _share(source: str, sizes: Mapping[str, int], budget: int) -> int:
    """Shares follow the square root of size, so that a crawl does not drown the other sources."""
    return int(budget * (math.sqrt(sizes[source]) / sum(map(math.sqrt, sizes.values()))))


def _draw(corpus: Path, groups: Sequence[RowGroup], quota: int) -> Iterator[str]:
    generator = random.Random(0)
    chosen: list[RowGroup] = []
    unread = 0
    for group in generator.sample(groups, len(groups)):
        if unread >= SPREAD * quota and len(chosen) >= FEWEST_GROUPS:
            break
        chosen.append(group)
        unread += group.size

    for group in chosen:
        # What is left of the quota may be spent here, less the part of the groups still to come.
        floor = quota - quota * group.size // unread
        unread -= group.size
        texts = group.read(corpus, ["text"])["text"].to_pylist()
        passages = [passage for text in texts for passage in _passages(text)]
        generator.shuffle(passages)
        for passage in passages:
            if quota - (size := len(passage.encode())) >= floor:
                quota -= size
                yield passage


def _passages(text: str) -> Iterator[str]:
    start = 0
    while start < len(text):
        space = _SPACE.search(text, start + PASSAGE)
        end = space.start() if space else len(text)
        # Only an endless "word" is cut here. The trainer drops and counts it, so it need not use up a share.
        yield text[start : min(end, start + 2 * PASSAGE)]
        start = end
