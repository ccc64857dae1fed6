"""`pretrain.branch_from`, and the averaging of checkpoints."""

import shutil
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file

from czlm.errors import InputError
from czlm.recipe import load_stored
from czlm.stages.pretrain.data.sampler import Sampler
from czlm.stages.pretrain.data.store import Store
from czlm.stages.pretrain.records import Summary
from czlm.training.divergence import Diverged, Watch
from czlm.training.ranks import Ranks
from czlm.training.records import Health, checkpoint_folder
from czlm.workflow import runner
from czlm.workflow.models import export_average, load_recipe
from czlm.workflow.study import work_of
from czlm.workflow.wiring import Run
from czlm_core.files import folder_digest
from tests.commands import RECIPE, czlm_here
from tests.conftest import SMALL
from tests.marks import quick_and_slow
from tests.pretrain.runs import PHASES, VARIANTS, assert_identical, interrupt, saved, sources, train
from tests.pretrain.scenarios import lines
from tests.pretrain.shards import unmasked

KEPT = "model.architecture=modernbert pretrain.steps=10 pretrain.milestones=[3,5,9]"


def checkpoint(run, step):
    return checkpoint_folder(run.folder / "pretrain", step)


def branch_of(parent, step, *keys, name="branch"):
    """As the docs do it: the parent's stored recipe, with overrides."""
    out, origin = parent.folder.with_name(name), f"pretrain.branch_from={checkpoint(parent, step)}"
    return Run(out, load_recipe(str(parent.folder / "recipe.yaml"), [origin, *keys], out))


def rates(run):
    return [line["lr"] for line in lines(run.folder)]


def diverging_at(step):
    add, fired = Watch.add, []

    def once(watch, at, *arguments):
        if at == step and not fired:
            fired.append(at)
            raise Diverged(at, "the test said so", healthy=at - 2, learned=True)
        add(watch, at, *arguments)

    return mock.patch.object(Watch, "add", once)


@pytest.mark.parametrize("variant", quick_and_slow(VARIANTS, "electra"))
def test_a_branch_with_nothing_changed_equals_its_parent_bit_for_bit(new_run, variant):
    parent = train(new_run(f"{VARIANTS[variant]} {PHASES} pretrain.steps=10 pretrain.milestones=[3,5,9]"))
    before = folder_digest(parent.folder)
    for step in 3, 9:  # Before a phase, and in the decay.
        branch = train(branch_of(parent, step, name=f"from-{step}"))
        assert_identical(saved(branch.folder), saved(parent.folder))
    twig = train(branch_of(branch_of(parent, 3, name="from-3"), 5, name="twig"))
    assert_identical(saved(twig.folder), saved(parent.folder))
    assert folder_digest(parent.folder) == before


def test_it_equals_a_parent_that_had_rolled_back(new_run):
    with diverging_at(7):
        parent = train(new_run(KEPT))
    assert Health.of(parent.folder / "pretrain").roll_backs[0].batches
    assert_identical(saved(train(branch_of(parent, 9)).folder), saved(parent.folder))


def test_a_branch_that_diverges_goes_back_to_its_parents_checkpoint_and_forgets_the_spike(new_run):
    branch = branch_of(train(new_run(KEPT)), 5, "pretrain.steps=60")
    add, first_attempt = Watch.add, iter(range(6, 61))

    def spiked(watch, step, phase, signals):
        rise = 5 * (next(first_attempt, 0) == step)
        add(watch, step, phase, {name: own._replace(value=own.value + rise) for name, own in signals.items()})

    with mock.patch.object(Watch, "add", spiked):
        train(branch)
    assert [each.to for each in Health.of(branch.folder / "pretrain").roll_backs] == [5]
    assert [line["step"] for line in lines(branch.folder)] == list(range(6, 61))


def test_it_decays_from_the_plateau_at_any_time_and_takes_another_rate(new_run):
    parent = train(new_run(KEPT))
    peak = max(rates(parent))
    early = train(branch_of(parent, 5, "pretrain.steps=8", "pretrain.decay_share=0.9", name="early"))
    assert rates(early) == pytest.approx([0.75 * peak, 0.5 * peak, 0.25 * peak])
    longer = train(branch_of(parent, 5, "pretrain.steps=9", "pretrain.decay_share=0.9", name="early"))
    assert rates(longer) == pytest.approx([0.8 * peak, 0.6 * peak, 0.4 * peak, 0.2 * peak])
    faster = train(branch_of(parent, 5, "pretrain.rate_factor=2"))
    assert rates(faster) == pytest.approx([2 * rate for rate in rates(parent)[5:]])


def test_a_branch_of_an_early_decay_keeps_that_decay(new_run):
    early = branch_of(train(new_run(KEPT)), 5, "pretrain.decay_share=0.9", name="early")
    assert_identical(saved(train(branch_of(train(early), 9)).folder), saved(early.folder))


def test_a_budget_counts_the_parents_steps_as_they_were(new_run):
    branch = branch_of(train(new_run(KEPT)), 5, "pretrain.tokens=2400", "pretrain.batch_tokens=320")
    assert lines(train(branch).folder)[-1]["tokens"] == 5 * 160 + 5 * 320


def test_its_copy_outlives_a_restart_of_either_run(new_run):
    parent = train(new_run(KEPT))
    expected = saved(train(branch_of(parent, 5)).folder)
    runner.run_locally(new_run(f"{KEPT} seed=2"), "pretrain", restart="pretrain")
    again = Run(parent.folder.with_name("branch"), load_stored(parent.folder.with_name("branch")))
    runner.run_locally(again, "pretrain", restart="pretrain")
    assert_identical(saved(again.folder), expected)


def test_it_resumes_exactly_after_the_parent_has_deleted_the_checkpoint(new_run):
    parent, keys = train(new_run(KEPT)), ("pretrain.mask_rate=0.2", "seed=2")
    whole, broken = train(branch_of(parent, 5, *keys, name="whole")), branch_of(parent, 5, *keys)
    runner.run_locally(broken, "tokens")
    shutil.rmtree(checkpoint(parent, 5))
    interrupt(branch_of(parent, 5, *keys), 2)
    assert_identical(saved(train(branch_of(parent, 5, *keys)).folder), saved(whole.folder))
    with pytest.raises(InputError, match="its run has deleted it"):
        train(branch_of(parent, 5, name="late"))


def test_a_new_source_joins_the_mix_and_the_card_tells_the_whole_history(tmp_path):
    keys = [*SMALL.split(), *KEPT.split(), "tokenizer.vocab_size=512", sources(first="0*", second="1*")]
    keys.append("corpus.sources.0.license=CC-BY-NC-4.0")
    parent = train(Run(tmp_path / "parent", load_recipe(RECIPE, keys)))
    branch = branch_of(parent, 5, sources(new="2*", second="1*"), "pretrain.steps=40")
    runner.run_locally(branch)
    assert branch.folder_of("tokenizer") == parent.folder / "tokenizer"

    assert branch_of(branch, 40, name="twig").folder_of("tokens") == branch.folder / "tokens"

    def rows(run, steps):
        sampler = Sampler(Store(run.folder_of("tokens"), "train"), run.pretraining.plan(), Ranks())
        batches = map(sampler.step, steps)
        return [tuple(row) for batch in batches for row in unmasked(batch)[:, :20].tolist()]

    assert not set(rows(parent, range(1, 6))) & set(rows(branch, range(6, 41)))
    shares = {each.name: each.share for each in Summary.read(branch.folder / "pretrain/summary.json").sources}
    assert sum(shares.values()) == pytest.approx(1) and shares["first"] < 5 / 40 < shares["new"]
    card = (branch.folder / "release/model/README.md").read_text(encoding="utf-8")
    assert "branched from an earlier run after step 5" in card and "steps changed from 10 to 40" in card
    assert "CC-BY-NC-4.0 |" in card and "does not allow commercial use" in card


@pytest.mark.slow
def test_a_sweep_of_branches_shares_their_past(new_run, tmp_path):
    parent = train(new_run(KEPT))
    keys = f"pretrain.branch_from={checkpoint(parent, 5)}", "sweep.pretrain.rate_factor=[1,2]"
    czlm_here("run", parent.folder / "recipe.yaml", "--out", tmp_path / "study", "--until=pretrain", *keys)
    same, faster = work_of(str(parent.folder / "recipe.yaml"), keys, tmp_path / "study").runs
    assert_identical(saved(same.folder), saved(parent.folder))
    assert [line["step"] for line in lines(faster.folder)] == [6, 7, 8, 9, 10]


def test_what_the_weights_would_not_fit_is_refused(new_run):
    parent = train(new_run(KEPT))
    for key, message in [
        ("model.layers=3", "model.layers changed from 2 to 3"),
        ("pretrain.optimizer=adamw", "keeps its parent's model and objective"),
        ("pretrain.causal_share=0.8", "would go back to causal steps. Set pretrain.causal_share=0"),
        ("pretrain.steps=5", "budget includes those steps"),
    ]:
        with pytest.raises(InputError, match=message):
            train(branch_of(parent, 5, key))
    with pytest.raises(InputError, match="a folder of its own"):
        branch_of(parent, 5, name=parent.folder.name)
    train(branch_of(parent, 5))
    with pytest.raises(InputError, match="branch_from is not what they were trained with"):
        train(branch_of(parent, 3))
    (checkpoint(parent, 3) / "optimizer.safetensors").write_bytes(b"")
    with pytest.raises(InputError, match="damaged: optimizer"):
        train(branch_of(parent, 3, name="damaged"))


def test_an_average_is_the_mean_of_the_single_exports(new_run, tmp_path):
    parent = train(new_run(KEPT))
    branch = train(branch_of(parent, 5, "pretrain.rate_factor=2"))
    chosen = [checkpoint(parent, 9), checkpoint(branch, 10), checkpoint(parent, 5)]
    czlm_here("export", *chosen, "--out", tmp_path / "mean")
    alone = [export_average([each], tmp_path / str(at)) for at, each in enumerate(chosen)]
    singles = [load_file(folder / "model.safetensors") for folder in alone]
    expected = {name: torch.stack([own[name] for own in singles]).mean(dim=0) for name in singles[0]}
    torch.testing.assert_close(load_file(tmp_path / "mean/model/model.safetensors"), expected)
    assert [path.name for path in (tmp_path / "mean").iterdir()] == ["model"]

    stranger = train(new_run(f"{KEPT} seed=2", "stranger"))
    with pytest.raises(InputError, match="their mean would be noise"):
        export_average([checkpoint(parent, 9), checkpoint(stranger, 9)], tmp_path / "noise")
    assert not (tmp_path / "noise").exists()
