"""The verb of causal models: generate."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

from czlm.errors import InputError
from czlm.stages.release.layout import Kind
from czlm.use.finding import find
from czlm.use.inference import nfc, warn_of_cuts
from czlm_eval.encoders import open_encoder
from czlm_eval.examples import tidy
from czlm_eval.generation.facts import Brief, Fact
from czlm_eval.settings import Search

log = logging.getLogger(__name__)

CONTINUATION_TOKENS = 64
NEEDS_CAUSAL = "Pretraining with pretrain.objective=causal gives one, and a generation task fine-tunes it."


@dataclass(frozen=True)
class Generated:
    text: str
    notice: str | None
    """What is wrong with the text: a fact that it lacks or adds, or that it reached the length limit."""


def generate(
    model: str | Path,
    texts: Sequence[str],
    *,
    variants: int = 1,
    decoding: Search | None = None,
    temperature: float = 1,
    keep: Sequence[str] = (),
    constraints: bool = True,
    max_tokens: int | None = None,
    seed: int = 0,
) -> list[list[Generated]]:
    """Up to `variants` different texts for each of `texts`.

    A fine-tuned model writes from each as a source, and keeps its names and numbers unless `constraints` is
    off. Any other continues it. The phrases in `keep` come out word for word. `decoding` is greedy, beam or
    sample: by default beam for a single text from a source, and otherwise sample.
    """
    from czlm_eval.devices import best_device
    from czlm_eval.generation.decoding import Decoding, write
    from czlm_eval.generation.writer import Writer

    texts, keep = list(map(tidy, nfc(texts))), [" ".join(own.split()) for own in nfc(keep) if own.strip()]
    _check(variants, decoding, temperature, max_tokens)
    found = find(model, [Kind.WRITER, Kind.CAUSAL], NEEDS_CAUSAL)
    writer = Writer.load(open_encoder(str(found.folder))).to(best_device())
    encoded, tuning = writer.encode(texts), writer.tuning
    kept = Brief(tuple(Fact(phrase, (phrase,)) for phrase in keep))
    if tuning:
        room = min(max_tokens or tuning.text_tokens, tuning.text_tokens)
        warn_of_cuts(list(map(writer.cuts, encoded)), tuning.source_tokens)
        prompts = list(map(writer.prompt, encoded))
        briefs = [tuning.habits.brief(text, keep) if constraints and text else kept for text in texts]
    else:
        room = max_tokens or min(CONTINUATION_TOKENS, writer.limit // 2)
        if (longest := writer.limit - room - len(writer.beginning)) < 1:
            raise InputError(f"{found.folder} has {writer.limit} positions in all. Lower --max-tokens.")
        if cut := sum(len(ids) > longest for ids in encoded):
            log.warning("%d of %d prompts were read only from their last %d tokens", cut, len(texts), longest)
        prompts = [writer.beginning + ids[-longest:] or [writer.end] for ids in encoded]
        briefs = [kept] * len(texts)
    search = decoding or ("beam" if tuning and variants == 1 and any(texts) else "sample")
    results = write(writer, prompts, briefs, Decoding(search, room, variants, temperature, seed))
    return [
        list(
            dict.fromkeys(Generated(own.text if tuning else text + own.spaced, own.notice) for own in drafts)
        )
        for text, drafts in zip(texts, results, strict=True)
    ]


def _check(variants: int, decoding: str | None, temperature: float, max_tokens: int | None) -> None:
    if decoding not in (None, *get_args(Search)):
        raise InputError(f"There is no decoding {decoding!r}. Choose greedy, beam or sample.")
    if decoding == "greedy" and variants > 1:
        raise InputError("Greedy decoding gives one text. For variants, choose --decoding beam or sample.")
    if not 0 < temperature < math.inf:
        raise InputError("--temperature must be above 0. For the likeliest text, choose --decoding greedy.")
    if variants < 1 or (max_tokens is not None and max_tokens < 1):
        raise InputError("--variants and --max-tokens must be at least 1.")
