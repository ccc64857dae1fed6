"""The loader's worker processes."""

import multiprocessing
import os
import shutil
import signal
from contextlib import closing

import pytest

from czlm.errors import InputError
from tests.pretrain.runs import PHASES, VARIANTS, assert_identical, trainer_of


def feed_of(run):
    feed = trainer_of(run).feed
    feed.workers = 2
    return feed


@pytest.mark.parametrize("variant", ["electra", "bert-nsp"])
def test_workers_give_the_same_batches_in_order_and_outlive_a_request_to_stop(new_run, variant):
    feed, before = feed_of(new_run(f"{VARIANTS[variant]} {PHASES} pretrain.steps=20")), children()
    seen = []
    for step, share in feed.steps(3):
        for worker in children() - before:
            os.kill(worker.pid, signal.SIGTERM)
        assert_identical(share.batch, feed.step(step).batch)
        assert share.counts == feed.step(step).counts
        seen.append(step)
    assert seen == list(range(3, 21)) and children() == before


def test_a_worker_that_dies_ends_training_with_an_error(new_run):
    before = children()
    with closing(feed_of(new_run("pretrain.steps=50")).steps(1)) as steps:
        next(steps)
        (children() - before).pop().kill()
        with pytest.raises(RuntimeError, match="A process of the loader died"):
            list(steps)
    assert children() == before


def test_a_worker_s_message_reaches_the_user(new_run, demo_tokens, tmp_path):
    copy = shutil.copytree(demo_tokens, tmp_path / "copy")
    feed = feed_of(new_run(f"tokens.from={copy}"))
    for shard in (copy / "tokens/train").glob("[0-9]*.npy"):
        shard.unlink()
    with pytest.raises(InputError, match="is missing or cut short"):
        next(feed.steps(1))


def children():
    return set(multiprocessing.active_children())
