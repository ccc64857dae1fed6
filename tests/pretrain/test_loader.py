import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from czlm.errors import InputError
from czlm.stages.pretrain.data.batches import Batches
from czlm.stages.pretrain.data.order import Order, Reading
from czlm.stages.pretrain.data.store import Store
from czlm.stages.pretrain.settings import PretrainSettings
from czlm.stages.tokens.format import SENTENCE_START, WORD_START
from czlm.training.data.counters import keys, permute
from tests.pretrain.shards import CLS, FIRST_ID, MASK, PAD, SEP, chunks_of, unmasked, write_shards

RNG = np.random.default_rng(1)
MIXED = {"long": RNG.integers(100, 2000, 60).tolist(), "short": RNG.integers(1, 40, 1500).tolist()}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tokens")
    return folder, *write_shards(folder, MIXED)


def loader(folder, mix=None, seed=1, seq_len=128, **keys):
    store, settings = Store(folder, "train"), PretrainSettings(**keys)
    order = Order(
        store, [Reading(0, mix or {}, store.sources)], seed, seq_len, 3 if settings.two_segments else 2
    )
    return Batches(order, seed, settings)


def an_epoch(batches, rate=0.15):
    return batches.make(np.arange(batches.order.mixer.epochs.rows), rate)


def segments_of(batch):
    ids = unmasked(batch)
    for row, chunk in chunks_of(batch):
        tokens, types = ids[row, chunk], batch.types[row, chunk]
        yield row, chunk, tokens[types == 0][1:-1] - FIRST_ID, tokens[types == 1][:-1] - FIRST_ID


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.integers(1, 3000), st.integers(0, 2**32))
def test_the_shuffle_is_a_permutation(size, seed):
    assert sorted(permute(np.arange(size), size, keys(seed))) == list(range(size))


@pytest.mark.parametrize("two_segments", [0, 0.9])
def test_an_epoch_holds_every_token_and_under_two_percent_of_padding(corpus, two_segments):
    folder, marks, _ = corpus
    batch = an_epoch(loader(folder, two_segments=two_segments))
    seen = np.bincount(unmasked(batch).ravel())[FIRST_ID:]
    assert len(seen) == len(marks) and seen.min() == 1
    assert (seen > 1).sum() <= 2 * 2 * 128  # Only where a source's end windows overlap their neighbours.
    assert (batch.ids == PAD).mean() < 0.02
    assert np.array_equal(batch.ids == PAD, ~batch.real)


def test_a_piece_is_part_of_one_document_with_its_own_special_tokens_and_positions(corpus):
    folder, marks, starts = corpus
    batch = an_epoch(loader(folder))
    ids, paired = unmasked(batch), []
    for row, chunk, first, second in segments_of(batch):
        expected = [CLS, *first + FIRST_ID, SEP] + ([*second + FIRST_ID, SEP] if len(second) else [])
        assert ids[row, chunk].tolist() == expected
        assert batch.positions[row, chunk].tolist() == list(range(len(expected)))
        text = np.concatenate([first, second])
        assert len(first) and (np.diff(text) == 1).all()
        assert len(set(np.searchsorted(starts, text, side="right"))) == 1
        if (marks[text[1:]] & SENTENCE_START).any():
            paired.append(len(second) > 0)
            assert not len(second) or marks[second[0]] & SENTENCE_START
    assert np.mean(paired) == pytest.approx(0.9, abs=0.03)


def test_weights_decide_the_mix(corpus):
    long, short = sum(MIXED["long"]), sum(MIXED["short"])
    tokens = unmasked(loader(corpus[0], {"long": 0.5, "short": 2}).make(np.arange(3000), 0.15)) - FIRST_ID
    assert (tokens >= long).sum() / (tokens >= 0).sum() == pytest.approx(
        4 * short / (long + 4 * short), abs=0.02
    )


def test_a_row_depends_on_its_number_and_the_seed_alone(corpus):
    keys = {"objective": "mlm", "pair_task": "nsp", "masking": "span"}
    together = loader(corpus[0], **keys).make(np.arange(10**9, 10**9 + 8), 0.15)
    alone = loader(corpus[0], **keys).make(np.array([10**9 + 5]), 0.15)
    assert all(np.array_equal(many[5], one[0]) for many, one in zip(together, alone, strict=True))
    assert not np.array_equal(
        alone.ids, loader(corpus[0], seed=2, **keys).make(np.array([10**9 + 5]), 0.15).ids
    )


def test_each_epoch_has_another_order_and_other_cuts(corpus):
    batches = loader(corpus[0])
    rows = batches.order.mixer.epochs.rows
    first, second = (unmasked(batches.make(np.arange(rows) + lap * rows, 0.15))[:, 1] for lap in (0, 1))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.15
    assert abs(np.corrcoef(first, np.arange(rows))[0, 1]) < 0.15
    assert len(set(first) & set(second)) < rows / 4


@pytest.mark.parametrize("scheme", ["word", "span", "token"])
@pytest.mark.parametrize("rate", [0.15, 0.4])
def test_masks_keep_their_rate_and_their_units(corpus, scheme, rate):
    folder, marks, _ = corpus
    batch = an_epoch(loader(folder, masking=scheme), rate)
    ids, masked = unmasked(batch), np.zeros_like(batch.real)
    np.put_along_axis(masked, batch.masked_at, batch.masked, axis=1)
    text = ids >= FIRST_ID
    assert not (masked & ~text).any()
    assert masked.sum() / text.sum() == pytest.approx(rate, rel=0.03)

    neighbours = text[:, 1:] & text[:, :-1]
    opens_word = marks[np.maximum(ids[:, 1:] - FIRST_ID, 0)] & WORD_START > 0
    split_words = neighbours & ~opens_word & (masked[:, 1:] != masked[:, :-1])
    assert split_words.any() == (scheme == "token")
    next_word_too = masked[:, 1:][neighbours & opens_word & masked[:, :-1]].mean()
    assert (next_word_too > rate + 0.15) == (scheme == "span")


@pytest.mark.parametrize(("objective", "shares"), [("mlm", [0.8, 0.1, 0.1]), ("rtd", [0.85, 0.15, 0])])
def test_chosen_tokens_are_hidden_kept_or_replaced_in_the_published_shares(corpus, objective, shares):
    batch = an_epoch(loader(corpus[0], objective=objective))
    shown = np.take_along_axis(batch.ids, batch.masked_at, axis=1)[batch.masked]
    kept = shown == batch.targets[batch.masked]
    assert [(shown == MASK).mean(), kept.mean(), (~kept & (shown >= FIRST_ID)).mean()] == pytest.approx(
        shares, abs=0.01
    )
    assert shown.min() >= MASK


def test_a_one_token_document_always_has_a_target(tmp_path):
    write_shards(tmp_path, {"ano": [1]})
    batch = loader(tmp_path).make(np.arange(1000), 0.15)
    assert (batch.masked.sum(axis=1) == 1).all() and (batch.targets[batch.masked] == FIRST_ID).all()


def test_a_word_longer_than_the_row_is_still_masked(tmp_path):
    write_shards(tmp_path, {"one": [1000]}, word_length=lambda rng, n: np.full(n, 2000))
    assert (an_epoch(loader(tmp_path)).masked.sum(axis=1) == 19).all()


@pytest.mark.parametrize("task", ["nsp", "sop"])
def test_pair_labels_tell_the_truth(corpus, task):
    batch = an_epoch(loader(corpus[0], objective="mlm", pair_task=task, two_segments=1))
    labels = []
    for row, chunk, first, second in segments_of(batch):
        for label in batch.pair_labels[row][
            (batch.pair_at[row] == chunk.start) & (batch.pair_labels[row] >= 0)
        ]:
            labels.append(label)
            assert (second[0] == first[-1] + 1) == (label == 0)
            assert task == "nsp" or (first[0] == second[-1] + 1) == (label == 1)
    assert len(labels) == batch.counts()["pairs"]
    assert np.mean(labels) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize("task", ["nsp", "sop"])
def test_the_edges_of_a_pair_s_segments_do_not_give_its_label_away(corpus, task):
    folder, marks, _ = corpus
    opens = np.append(marks & SENTENCE_START > 0, True)
    batch = an_epoch(loader(folder, seq_len=48, objective="mlm", pair_task=task, two_segments=1))
    scored = [
        (opens[first[0]], opens[first[-1] + 1], opens[second[0]], opens[second[-1] + 1])
        for row, chunk, first, second in segments_of(batch)
        if chunk.start in batch.pair_at[row][batch.pair_labels[row] >= 0]
    ]
    # Where the segments meet, a sentence ends and one begins. If they may be swapped, outside too.
    assert len(scored) > 1000 and np.array(scored)[:, 1:3].all()
    assert np.array(scored).all() == (task == "sop")


def test_a_shard_that_is_cut_short_is_named(tmp_path):
    write_shards(tmp_path, {"a": [500, 500]})
    shard = tmp_path / "train" / "00001.npy"
    shard.write_bytes(shard.read_bytes()[:-30])
    with pytest.raises(InputError, match=r"00001\.npy is missing or cut short"):
        an_epoch(loader(tmp_path))
