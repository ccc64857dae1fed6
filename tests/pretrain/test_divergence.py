"""The rules that tell a divergence from noise, on made-up curves."""

import numpy as np
import pytest

from czlm.training.divergence import Diverged, Signal, Watch

UNIGRAM = 7.0


def watched(losses, phases=(), noise=0.0, watch=None):
    """The watch after a curve whose first loss is step 1's."""
    watch, random = watch or Watch(), np.random.default_rng(0)
    for step, loss in enumerate(losses, 1):
        phase = max((start for start in phases if start < step), default=0)
        watch.add(step, phase, {"the loss": Signal(loss + noise * random.normal(), 0.5, UNIGRAM)})
    return watch


def verdict(*arguments, **options):
    with pytest.raises(Diverged) as raised:
        watched(*arguments, **options)
    return raised.value


@pytest.mark.parametrize("noise", [0.01, 0.2, 1.0])
def test_noise_alone_is_no_divergence_however_long_the_run(noise):
    assert watched([3.0] * 50_000, noise=noise).healthy > 49_800


def test_a_spike_that_heals_in_a_few_steps_is_left_alone():
    assert watched([3.0] * 100 + [9, 30, 12, 8, 6, 5, 4] + [3.0] * 30).healthy == 136


def test_a_lasting_spike_is_found_within_a_dozen_steps_and_dated_before_the_weights_that_made_it():
    found = verdict([3.0] * 100 + [4.0] * 50, noise=0.02)
    assert 109 <= found.step <= 112 and found.healthy == 99 and found.learned


def test_a_slow_rise_cannot_drag_its_own_reference_up():
    found = verdict([3.0] * 100 + list(np.linspace(3, 5, 10_000)), noise=0.02)
    assert "rose from 2.9" in found.cause and found.step < 3000 and found.healthy < 2000


def test_a_loss_that_stays_a_little_high_does_not_cost_the_whole_run_at_the_next_nan():
    assert verdict([1.5] * 200 + [1.85] * 20_000 + [np.nan], noise=0.01).healthy == 19_199


@pytest.mark.parametrize("good_steps", [93, 101])
def test_a_spike_beside_a_change_of_phase_does_not_become_the_new_level(good_steps):
    assert verdict([2.0] * good_steps + [5.5] * 100, phases=[100]).healthy == good_steps - 1


def test_only_a_phase_that_can_raise_the_loss_is_watched_anew(new_run):
    phases = "{start: 2, batch_tokens: 320}, {start: 4, mask_rate: 0.5}, {start: 6, batch_tokens: 160}"
    plan = new_run(f"'pretrain.phases=[{phases}]'").pretraining.plan()
    assert [plan.phase_start(step) for step in range(1, 9)] == [0, 0, 0, 0, 4, 4, 6, 6]


def test_a_step_that_is_not_finite_is_found_at_once():
    found = verdict([3.0] * 30 + [np.nan])
    assert (found.step, found.healthy) == (31, 29)


def test_a_new_phase_may_raise_the_loss_and_may_begin_at_chance():
    assert watched([3.0] * 100 + [5.0] * 100, phases=[100]).healthy == 199
    assert watched([3.0] * 100 + [7.5] * 100 + [4.0] * 200, phases=[100]).healthy == 399


def test_a_model_that_stays_at_chance_in_a_new_phase_has_collapsed():
    found = verdict([3.0] * 100 + [7.0] * 300, phases=[100])
    assert "collapsed to 7, where chance gives 7" in found.cause and (found.step, found.healthy) == (300, 99)


def test_a_fall_back_to_the_unigram_loss_is_found_where_noise_hides_the_rise():
    assert "collapsed" in verdict([6.1] * 200 + [7.0] * 100, noise=0.3).cause


def test_a_slow_starter_that_has_never_learned_has_not_collapsed():
    assert watched([7.0] * 2000, noise=0.1).healthy > 1900


def test_a_spike_in_the_last_steps_is_not_exported():
    watch = watched([3.0] * 100 + [9.0] * 3)
    with pytest.raises(Diverged, match="rose from 3 to 9"):
        watch.finish(103)


def test_one_source_that_is_never_learned_says_nothing_of_another():
    watch = Watch()
    for step in range(1, 1001):
        name, loss = ("good pairs", 0.5) if step % 2 else ("random pairs", 4.2)
        watch.add(step, 0, {name: Signal(loss, 0.5, 4.2)})
    assert watch.healthy == 999
