"""What a benchmark trains on: the recipe's token shards if it has them, else synthetic ones."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from czlm.errors import InputError
from czlm.stages.pretrain import rules
from czlm.stages.pretrain.job import PretrainJob
from czlm.stages.pretrain.plan import Plan
from czlm.stages.pretrain.speed import Text
from czlm.stages.pretrain.stage import PretrainStage
from czlm.stages.tokens.format import (
    SENTENCE_START,
    WORD_START,
    Shard,
    SpecialIds,
    Split,
    TokenIndex,
    record_type,
)

SHARD_TOKENS = 2**23
MOST_STEPS = 1000
"""That one contender takes."""


@contextmanager
def job_of(stage: PretrainStage) -> Iterator[tuple[PretrainJob, Text]]:
    """The stage's job in its opening shape, from new weights, writing nothing that lasts."""
    plan = stage.plan()
    rules.check(plan)
    if not plan.model.family.packed:
        raise InputError(
            f"{plan.model.architecture} has no fast path to time. Choose another model.init_from."
        )
    generator = plan.settings.generator.model_copy(update={"init_from": None})
    settings = plan.settings.model_copy(update={"phases": (), "generator": generator})
    model = plan.model.model_copy(
        update={"init_from": None, "layers": len(plan.model.kept_layers), "keep_layers": None}
    )
    steps = max(plan.steps, MOST_STEPS)
    plan = Plan(plan.seed, model, settings, steps, plan.warmup, plan.vocab_size, mix=plan.mix)
    with tempfile.TemporaryDirectory() as name:
        scratch, real = Path(name), (stage.tokens / "index.json").is_file()
        if not real:
            write_synthetic(scratch, plan.vocab_size)
        tokens = stage.tokens if real else scratch
        job = PretrainJob(plan=plan, inputs={}, folder=scratch, tokenizer=stage.tokenizer, tokens=tokens)
        yield job, "real" if real else "synthetic"


def write_synthetic(folder: Path, vocab_size: int, copies: int = 1) -> None:
    """Zipfian ids in documents about as long as web pages. The index lists one shard `copies` times."""
    random = np.random.default_rng(0)
    special = SpecialIds(pad=0, cls=2, sep=3, mask=4, all=list(range(5)))
    starts = np.append(0, np.ceil(random.lognormal(6.1, 1, SHARD_TOKENS // 100)).astype(np.int64).cumsum())
    starts = starts[starts < SHARD_TOKENS]
    records = np.zeros(SHARD_TOKENS, record_type(vocab_size))
    records["id"] = np.minimum(4 + (vocab_size - 4) ** random.random(SHARD_TOKENS), vocab_size - 1)
    draws = random.random(SHARD_TOKENS)
    records["starts"] = WORD_START * (draws < 0.7) + SENTENCE_START * (draws < 0.04)
    records["starts"][starts] = WORD_START | SENTENCE_START

    for split in "train", "heldout":
        (folder / split).mkdir(parents=True)
    np.save(folder / "train/00000.npy", records)
    every_start = (np.arange(copies)[:, None] * SHARD_TOKENS + starts).ravel()
    np.save(folder / "train/documents.npy", np.append(every_start, copies * SHARD_TOKENS))
    np.save(folder / "heldout/documents.npy", np.zeros(1, np.int64))
    np.save(folder / "unigrams.npy", np.bincount(records["id"], minlength=vocab_size))
    shard = Shard(file="train/00000.npy", source="", documents=len(starts), tokens=SHARD_TOKENS, sha256="")
    splits: dict[Split, list[Shard]] = {"train": [shard] * copies, "heldout": []}
    index = TokenIndex(tokenizer="", vocab_size=vocab_size, special=special, unigram_entropy=0, splits=splits)
    index.write(folder / "index.json")
