"""Records that the release with format 1 wrote."""

from dataclasses import replace
from pathlib import Path

import pytest

from czlm.stages.pretrain import history
from czlm.stages.pretrain.records import Summary

FORMAT_1 = Path(__file__).with_name("format-1")


def test_a_summary_opens_whole():
    summary = Summary.read(FORMAT_1 / "summary.json")
    assert (summary.format, summary.final["step"], summary.pretrain.exchange_precision) == (5, 20, "fp32")


@pytest.mark.parametrize(("asked", "used"), [("auto", "fp32"), ("bf16", "bf16")])
def test_a_run_goes_on_exchanging_fp32_unless_told_otherwise(asked, used):
    state = history.State.read(FORMAT_1 / "state.json")
    plan = replace(state.plan, settings=state.pretrain.model_copy(update={"exchange_precision": asked}))
    assert history.continuing(plan, [state], state.inputs, state.mix).settings.exchange_precision == used
