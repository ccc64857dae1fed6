"""What two real ranks exchange, and what they agree on when only one of them meets trouble."""

import os
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from unittest import mock

import pytest
import torch

from czlm.stages.pretrain.records import Summary
from czlm.training import lockstep
from czlm.training.engine import gradient_check, probes
from czlm.training.engine.hardware import Hardware
from czlm.training.launch import launch
from czlm.training.model import reference
from czlm.training.rendezvous import join
from czlm.training.trainer import Trainer
from tests.pretrain.runs import VARIANTS, room_for, saved
from tests.pretrain.scenarios import ENGINES, Scenarios, applied_gradients, lines, norm

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("ranks")]

IN_BF16 = "gradients exchanged in bf16"
CURVE = f"{VARIANTS['modernbert']} pretrain.steps=40 pretrain.log_every=2 pretrain.epsilon=1e-6"


class Troubles(Scenarios):
    def on_two_ranks(self, ranks):
        with join(ranks, minutes=5) as group:
            train = partial(self.train, group=group)
            for engine, choice in ENGINES.items():
                for precision in "fp32", "bf16":
                    keys = f"{choice} pretrain.exchange_precision={precision}"
                    train(f"{engine} {precision} step", f"{keys} pretrain.steps=1")
                    train(f"{engine} {precision} curve", f"{keys} {CURVE}")
                with room_for(32) if ranks.rank else nullcontext():
                    train(f"{engine} short of memory", choice)
            own = {"exchange": self.exchanges(group), "probes": self.probes(group), **self.shapes(group)}
            found = [None, None]
            torch.distributed.all_gather_object(found, own)
            return found

    def hardware(self, group, overrides=""):
        return Hardware.choose(
            self.run("none", f"pretrain.precision=auto {overrides}").pretraining.plan(), group
        )

    def exchanges(self, group):
        apart = replace(group, ranks=replace(group.ranks, local_rank=0))
        cases = (group, ""), (apart, ""), (apart, "pretrain.precision=fp32")
        return [self.hardware(*case).bf16_exchange for case in cases]

    def probes(self, group):
        found = {}
        for probe in "attention_obstacle", "compiler_obstacle":
            broken = mock.patch.object(probes, probe, return_value="broken" if group.ranks.rank else None)
            with mock.patch.dict(os.environ, {reference.SWITCH: "1"}), broken:
                found[probe] = self.hardware(group).fast_paths
        return found | {"gradient_obstacle": self.miscompiled(group)}

    def miscompiled(self, group):
        with (
            mock.patch.object(probes, "compiler_obstacle", return_value=None),
            mock.patch.object(probes, "compile_for", lambda device, forward: forward),
            mock.patch.object(gradient_check, "obstacle", return_value="wrong" if group.ranks.rank else None),
        ):
            folder = self.train("miscompiled", "pretrain.compile=true pretrain.steps=3", group=group)
        return Summary.read(folder / "pretrain/summary.json").fast_paths

    def shapes(self, group):
        """In step 2 the second rank alone has very short chunks, and there it runs out of memory."""
        trainer, seen = Trainer(self.run("none", "pretrain.steps=4").pretraining.job(), group), []
        batches = [(step, trainer.loader.step(step)) for step in (1, 2, 3, 4)]
        if group.ranks.rank:
            batches[1][1].batch.positions.zero_()
        with mock.patch.object(trainer.loader, "steps", lambda first: (each for each in batches)):
            for step, own, *_ in lockstep.steps(trainer, 1):
                seen.append((len(own.micro_batches[0].batch.ids), len(own.micro_batches[0].boundaries)))
                if group.ranks.rank and step == 2:
                    own.shapes.halve(own.batch)
        return {"shapes": seen}


@pytest.fixture(scope="module")
def runs(tmp_path_factory, demo_tokens):
    scenarios = Troubles(tmp_path_factory.mktemp("ranks"), demo_tokens)
    scenarios.found = launch(scenarios.on_two_ranks, 2)
    return scenarios


@pytest.mark.parametrize("engine", ENGINES)
def test_an_exchange_in_bf16_rounds_the_gradient_and_keeps_the_loss_curve(runs, engine):
    exact, rounded = (applied_gradients(runs.folder / f"{engine} {name} step") for name in ("fp32", "bf16"))
    assert 1e-4 < norm({name: rounded[name] - exact[name] for name in exact}) / norm(exact) < 2**-7

    exact, rounded = (runs.folder / f"{engine} {name} curve" for name in ("fp32", "bf16"))
    assert [x["loss"] for x in lines(rounded)] == pytest.approx([x["loss"] for x in lines(exact)], rel=1e-3)
    assert Summary.read(rounded / "pretrain/summary.json").fast_paths == [IN_BF16]


def test_bf16_is_the_default_across_nodes_only_and_not_for_a_run_in_fp32(runs):
    assert [own["exchange"] for own in runs.found] == [[False, True, False]] * 2


def test_a_fast_path_that_one_rank_cannot_take_is_taken_by_none(runs):
    left = {"attention_obstacle": ["compiled"], "compiler_obstacle": ["variable-length attention"]}
    left["gradient_obstacle"] = []
    assert [own["probes"] for own in runs.found] == [left, left]


def test_the_ranks_change_their_shapes_in_the_same_step(runs):
    first, second = (own["shapes"] for own in runs.found)
    del first[2], second[2]  # The news of the halving is on its way.
    assert first == second == [(3, 64), (3, 192), (2, 64)]


@pytest.mark.parametrize("engine", ENGINES)
def test_one_rank_that_runs_out_of_memory_changes_no_result(runs, engine):
    short, roomy = runs.folder / f"{engine} short of memory", runs.train("roomy")
    torch.testing.assert_close(saved(short), saved(roomy), rtol=1e-4, atol=1e-6)
