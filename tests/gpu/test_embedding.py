"""The embed stage's objectives in bf16 and one compiled graph, against the plain path in fp32."""

import pytest

from tests.embed.runs import result, trainer_of
from tests.gpu.test_parity import assert_within_rounding

pytest.importorskip("sentence_transformers")
pytest.importorskip("duckdb", exc_type=ImportError)
pytestmark = pytest.mark.slow

BERT = "model.architecture=bert model.width=64 pretrain.steps=1 pretrain.compile=false"
EMBED = "embed.steps=4 embed.batch_size=8 embed.max_length=32 embed.temperature=0.5 embed.compile=true"


@pytest.mark.parametrize("objective", ["contrastive", "retromae", "distill"])
def test_one_graph_serves_batches_of_any_size(new_run, device, demo_run, objective):
    teacher = f"embed.teacher={demo_run}/pretrain/model" * (objective == "distill")
    trainer = trainer_of(new_run(f"{BERT} {EMBED} embed.objective={objective} {teacher}"), device)
    shapes = {
        micro.batch.ids.shape for step in (1, 2, 3, 4) for micro in trainer.loader.step(step).micro_batches
    }
    *_, found = (result(trainer, step) for step in (1, 2, 3, 4))
    assert len(shapes) == 1 and trainer.hardware.fast_paths == ["variable-length attention", "compiled"]
    with trainer.module.in_fp32():
        assert_within_rounding(found, result(trainer, 4))
