"""A mix that changes: each source gets its share, and no window comes twice before all have come once."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from czlm.errors import InputError
from czlm.stages.pretrain.data import mixing
from czlm.stages.pretrain.data.mixing import Mix, Mixer
from czlm.stages.pretrain.data.sampler import Sampler
from czlm.stages.pretrain.data.store import Store
from czlm.stages.pretrain.plan import Plan
from czlm.stages.pretrain.settings import PretrainSettings
from czlm.training.data.counters import keys, permute
from czlm.training.ranks import Ranks
from czlm.training.settings import ModelSettings
from tests.pretrain.shards import FIRST_ID, chunks_of, unmasked, write_shards

WINDOWS = np.array([700, 90, 300])


def draws_of(mixes, end):
    """Of each mix's rows: their sources, and their draws."""
    ends = [mix.first_row for mix in mixes[1:]] + [end]
    mixers = (Mixer(mixes[: number + 1], keys(1)) for number in range(len(mixes)))
    return [own.draw(np.arange(own.mix.first_row, last)) for own, last in zip(mixers, ends, strict=True)]


def sampler_of(folder, mix=None, **keys):
    plan = Plan.of(
        1, ModelSettings(), PretrainSettings(objective="mlm", seq_len=64, batch_tokens=640, **keys), 9
    )
    return Sampler(Store(folder, "train"), replace(plan, mix=mix or {}), Ranks())


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.integers(1, 3000), st.integers(0, 2**32))
def test_the_inverse_undoes_the_shuffle(size, seed):
    shuffled = permute(np.arange(size), size, keys(seed))
    assert permute(shuffled, size, keys(seed), inverse=True).tolist() == list(range(size))


@pytest.mark.parametrize("change", [0, 1, 400, 1090, 1500])
@pytest.mark.parametrize("candidates", [1, 3])
def test_later_mixes_take_every_draw_that_is_left_exactly_once(monkeypatch, change, candidates):
    monkeypatch.setattr(mixing, "BLOCK", 64)
    weights = [(1, 1, 1), (0, 4, 1), (2, 1, 1)]
    starts = zip((0, change, change + 333), weights, (1, candidates, 1), strict=True)
    mixes = [Mix(row, WINDOWS, np.array(own, float), count) for row, own, count in starts]
    found = draws_of(mixes, 6000)
    for source in range(3):
        taken = np.concatenate([draws[sources == source].ravel() for sources, draws in found])
        assert sorted(taken) == list(range(len(taken)))
    assert np.bincount(found[1][0], minlength=3) == pytest.approx(
        [0, 333 * 360 / 660, 333 * 300 / 660], abs=1
    )


def test_a_row_is_the_same_whether_or_not_those_before_it_were_made(monkeypatch):
    monkeypatch.setattr(mixing, "BLOCK", 64)
    mixes = [Mix(0, WINDOWS, np.ones(3), 1), Mix(500, WINDOWS, np.array([1.0, 5, 0]), 1)]
    sources, draws = draws_of(mixes, 2000)[1]
    for row in 1999, 900, 500:
        source, draw = Mixer(mixes, keys(1)).draw(np.array([row]))
        assert (source[0], draw[0, 0]) == (sources[row - 500], draws[row - 500, 0])


def test_a_phase_reads_the_text_that_the_one_before_has_left(tmp_path):
    write_shards(tmp_path, {"web": [300] * 100, "good": [300] * 40, "late": [300] * 20})
    phases = [{"start": 30, "weights": {"web": 0, "late": 1}}]
    sampler = sampler_of(tmp_path, {"late": 0}, steps=45, phases=phases)
    ids = [unmasked(sampler.step(step)) - FIRST_ID for step in range(1, 46)]
    first, second = (np.concatenate(part).ravel() for part in (ids[:30], ids[30:]))
    first, second = first[first >= 0], second[second >= 0]
    assert first.max() < 42_000 and second.min() >= 30_000
    assert (second >= 42_000).mean() == pytest.approx(1 / 3, abs=0.02)
    repeated = sum(count > 1 for count in Counter([*first, *second]).values())
    assert repeated <= 6 * 64  # Only where a source's end windows overlap their neighbours.


def test_a_long_phase_prefers_long_documents(tmp_path):
    write_shards(tmp_path, {"all": ([10] * 90 + [300]) * 40})

    def share_of_long(**phase):
        sampler = sampler_of(tmp_path, steps=21, phases=[{"start": 1, "seq_len": 128, **phase}])
        lengths = np.array(
            [c.stop - c.start for step in range(2, 22) for _, c in chunks_of(sampler.step(step))]
        )
        return lengths[lengths > 64].sum() / lengths.sum()

    assert share_of_long() < 0.3 < 0.6 < share_of_long(prefer_long=8)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("'pretrain.phases=[{start: 2, weights: {smaple: 2}}]'", "no source smaple. Choose from sample"),
        ("'pretrain.phases=[{start: 2, weights: {sample: 0}}]'", "phases.0.weights: every source"),
        ("corpus.sources.0.weight=0", "corpus.sources: every source"),
        ("'pretrain.phases=[{start: 2, rotary_base: 1e5}]'", "electra has no rotary positions"),
        ("pretrain.causal_share=0.5", "needs the objective mlm"),
        ("pretrain.rate_factor=2 pretrain.learning_rate=1e-3", "Keep one"),
    ],
)
def test_what_cannot_be_trained_is_refused(new_run, keys, message):
    with pytest.raises(InputError, match=message):
        new_run(keys).pretraining.check()
