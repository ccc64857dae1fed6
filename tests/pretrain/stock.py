"""The fast path's loss and gradients, and those of stock models that get one chunk at a time."""

import copy

import torch
import torch.nn.functional as F

from czlm.training.model.stock import family_of
from tests.pretrain.shards import chunks_of


def stirred(trainer, by=0.2):
    """New weights are so small that attention is nearly uniform, and would hide a wrong mask."""
    torch.manual_seed(0)
    for flat in trainer.module.flat:
        flat.data += by * torch.randn(flat.shape).to(flat)
    return trainer


def stock_copy(objective, part):
    model = objective.parts()[part]
    config = copy.deepcopy(model.config)
    config._attn_implementation = "eager"
    stock = type(model)(config)
    stock.load_state_dict(objective.weights_of(part))
    return stock


def fast(trainer, step=1):
    module, own = trainer.module, trainer.loader.step(step)
    (micro,) = own.micro_batches
    module.zero_grad()
    metrics = module(micro, trainer.scalars(step, own.counts))
    metrics["loss"].backward()
    return micro.batch, metrics, module.split([flat.grad.clone() for flat in module.flat])


def inputs(model, ids, batch, row, chunk):
    types = {"token_type_ids": batch.types[None, row, chunk]} if family_of(model).token_types else {}
    return {"input_ids": ids[None, row, chunk]} | types


def masked_word_loss(model, batch):
    labels = torch.full_like(batch.ids, -100).scatter(
        1, batch.masked_at, batch.targets.where(batch.masked, -100)
    )
    words, pairs = 0, 0
    for row, chunk in chunks_of(batch):
        output = model(**inputs(model, batch.ids, batch, row, chunk))
        words += F.cross_entropy(output[0][0], labels[row, chunk], reduction="sum")
        for label in batch.pair_labels[row][
            (batch.pair_at[row] == chunk.start) & (batch.pair_labels[row] >= 0)
        ]:
            pairs += F.cross_entropy(output[1][0], label) / (batch.pair_labels >= 0).sum()
    return words / batch.masked.sum() + pairs


def next_token_loss(model, batch):
    """Stock shifts the labels itself. A [SEP] that does not end its document is none."""
    loss = 0
    for row, chunk in chunks_of(batch):
        ids = batch.ids[None, row, chunk]
        labels = ids.clone()
        labels[0, -1] = labels[0, -1] if batch.masked[row, chunk.stop - 2] else -100
        loss += model(input_ids=ids, labels=labels, num_items_in_batch=batch.masked.sum()).loss
    return loss


def detection_loss(discriminator, batch, samples):
    original = batch.ids.scatter(1, batch.masked_at, batch.targets)
    corrupted = original.scatter(1, batch.masked_at, samples.where(batch.masked, batch.targets))
    loss = 0
    for row, chunk in chunks_of(batch):
        logits = discriminator(**inputs(discriminator, corrupted, batch, row, chunk)).logits.flatten()
        labels = (corrupted != original)[row, chunk].float()
        loss += F.binary_cross_entropy_with_logits(logits, labels, reduction="sum")
    return loss / batch.real.sum()


def stock_result(trainer, batch, samples=None):
    """The loss, and its gradients by name."""
    models = {part: stock_copy(trainer.objective, part) for part in trainer.objective.parts()}
    if generator := models.get("generator"):
        if trainer.plan.settings.generator.embeddings == "tied":
            generator.base_model.embeddings = models["model"].base_model.embeddings
            generator.get_output_embeddings().weight = models["model"].get_input_embeddings().weight
        loss = masked_word_loss(generator, batch) + 50 * detection_loss(models["model"], batch, samples)
    elif trainer.plan.settings.objective == "causal":
        loss = next_token_loss(models["model"], batch)
    else:
        loss = masked_word_loss(models["model"], batch)
    loss.backward()
    return loss.detach(), gradients_of(**models)


def gradients_of(**models):
    return {
        f"{part}.{name}": p.grad for part, model in models.items() for name, p in model.named_parameters()
    }


def assert_same_gradients(gradients, expected):
    for name, gradient in gradients.items():
        torch.testing.assert_close(
            gradient, expected[name], rtol=1e-3, atol=2e-5, msg=lambda text, n=name: f"{n}: {text}"
        )
