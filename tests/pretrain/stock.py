"""The fast path's loss and gradients, and those of stock models that get one piece at a time."""

import copy

import torch
import torch.nn.functional as F

from tests.pretrain.shards import pieces_of


def stirred(trainer):
    """New weights are so small that attention is nearly uniform, and would hide a wrong mask."""
    torch.manual_seed(0)
    for flat in trainer.module.flat:
        flat.data += 0.2 * torch.randn_like(flat)
    return trainer


def stock_copy(objective, part):
    model = objective.parts()[part]
    config = copy.deepcopy(model.config)
    config._attn_implementation = "eager"
    stock = type(model)(config)
    stock.load_state_dict(objective.weights_of(part))
    return stock


def fast(trainer, step=1):
    module, share = trainer.module, trainer.feed.step(step)
    (micro,) = share.micro_batches
    module.zero_grad()
    figures = module(micro, *trainer.scalars(step, share.counts))
    figures["loss"].backward()
    return micro.batch, figures, module.split([flat.grad.clone() for flat in module.flat])


def inputs(model, ids, batch, row, piece):
    types = (
        {} if model.config.model_type == "modernbert" else {"token_type_ids": batch.types[None, row, piece]}
    )
    return {"input_ids": ids[None, row, piece]} | types


def masked_word_loss(model, batch):
    labels = torch.full_like(batch.ids, -100).scatter(
        1, batch.masked_at, batch.targets.where(batch.masked, -100)
    )
    words, pairs = 0, 0
    for row, piece in pieces_of(batch):
        output = model(**inputs(model, batch.ids, batch, row, piece))
        words += F.cross_entropy(output[0][0], labels[row, piece], reduction="sum")
        for label in batch.pair_labels[row][
            (batch.pair_at[row] == piece.start) & (batch.pair_labels[row] >= 0)
        ]:
            pairs += F.cross_entropy(output[1][0], label) / (batch.pair_labels >= 0).sum()
    return words / batch.masked.sum() + pairs


def assert_same_gradients(gradients, stock_models):
    expected = {
        f"{part}.{name}": p.grad for part, m in stock_models.items() for name, p in m.named_parameters()
    }
    for name, gradient in gradients.items():
        torch.testing.assert_close(
            gradient, expected[name], rtol=1e-3, atol=2e-5, msg=lambda text, n=name: f"{n}: {text}"
        )
