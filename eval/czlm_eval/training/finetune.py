"""One neural unit: build the network, fit it, and predict the test examples once."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from czlm_eval import metrics
from czlm_eval.devices import best_device
from czlm_eval.encoders import Encoder
from czlm_eval.examples import Answer, Example
from czlm_eval.settings import Method
from czlm_eval.tasks import Task
from czlm_eval.training import small
from czlm_eval.training.encoding import Item, encode
from czlm_eval.training.loop import Lessons, Network, fit, predict
from czlm_eval.training.stock import StockNetwork, load_tokenizer
from czlm_eval.units import Outcome, Training, Unit


@dataclass(frozen=True)
class Codec:
    """Between a task's answers and a network's targets and outputs."""

    method: Method
    labels: tuple[str, ...]
    shift: float = 0
    scale: float = 1

    @classmethod
    def fitted(cls, method: Method, labels: tuple[str, ...], training: Sequence[Example]) -> "Codec":
        """A cross-encoder learns standardised scores, and a cosine scores from 0 to 1."""
        if method not in ("cross-encoder", "siamese"):
            return cls(method, labels)
        scores = np.array([example.answer for example in training])
        shift, scale = (
            (scores.min(), np.ptp(scores)) if method == "siamese" else (scores.mean(), scores.std())
        )
        return cls(method, labels, float(shift), float(scale))

    def targets(self, answer: Answer) -> list[float]:
        if isinstance(answer, float):
            return [(answer - self.shift) / self.scale]
        return [self.labels.index(label) for label in ((answer,) if isinstance(answer, str) else answer)]

    def answer(self, output: Tensor) -> Answer:
        output = output.nan_to_num(0, 0, 0)
        if not self.labels:
            return self.shift + self.scale * output.item()
        labels = tuple(self.labels[index] for index in output.argmax(dim=1).tolist())
        return labels if self.method == "tagger" else labels[0]


@dataclass(frozen=True)
class Prepared:
    network: Network
    codec: Codec
    lessons: Lessons
    items: list[Item]
    """All of the task's examples, encoded."""
    max_length: int


def finetune(
    task: Task, unit: Unit, training: Training, encoder: Encoder | None, added: Sequence[Example] = ()
) -> tuple[Outcome, Callable[[Path], None] | None]:
    """Returns the outcome and, for a stock model, the function that saves it."""
    split = task.splits[unit.fold]
    ready = prepare(task, unit, training, encoder, added)
    network, codec = ready.network, ready.codec

    def outputs(indices: list[int]) -> list[Tensor]:
        return predict(network, [ready.items[index] for index in indices], training.batch_size)

    def dev_score() -> float:
        found = outputs(split.dev)
        if not torch.cat(found).isfinite().all():
            return math.nan
        return metrics.score(task.metric, task.answers(split.dev), list(map(codec.answer, found)))

    scores = fit(network, ready.lessons, training, dev_score) if training.epochs else []
    outcome = Outcome(
        fold=unit.fold,
        seed=unit.seed,
        rate=training.rate or None,
        epoch=scores.index(max(scores)) + 1 if scores else None,
        dev_scores=tuple(scores),
        diverged=len(scores) < training.epochs,
        truncated=sum(item.truncated for item in ready.items),
        max_length=ready.max_length,
        predicted=list(map(codec.answer, outputs(split.test))),
    )
    if isinstance(network, StockNetwork):
        return outcome, partial(network.save, shift=codec.shift, scale=codec.scale)
    return outcome, None


def prepare(
    task: Task, unit: Unit, training: Training, encoder: Encoder | None, added: Sequence[Example] = ()
) -> Prepared:
    torch.manual_seed(training.seed)
    method, train = training.method, task.splits[unit.fold].train
    examples = [*task.pick(train), *added]
    network: Network
    if encoder:
        network = StockNetwork(encoder, training, task.labels, pretrained=unit.system.baseline is None)
        tokenizer, max_length = load_tokenizer(encoder).backend_tokenizer, network.max_length
        whole = _encode_task(encoder, task, method, max_length)
    else:
        tokenizer, max_length = small.build_tokenizer(examples), training.max_length
        network = small.SmallNetwork(
            str(unit.system.baseline), method, tokenizer.get_vocab_size(), len(task.labels)
        )
        whole = [encode(tokenizer, task.examples, method, max_length)]
    views = [
        [view[index] for index in train] + encode(tokenizer, order, method, max_length)
        for view, order in zip(whole, _orders(added, method), strict=True)
    ]
    if isinstance(network, StockNetwork):
        items = (item for view in (whole[0], *views) for item in view)
        network.narrow_vocabulary(token for item in items for row in item.rows for token in row.ids)
    codec = Codec.fitted(method, task.labels, examples)
    lessons = Lessons(examples, views, [codec.targets(example.answer) for example in examples])
    return Prepared(network.to(best_device()), codec, lessons, whole[0], max_length)


@lru_cache(maxsize=2)
def _encode_task(encoder: Encoder, task: Task, method: Method, max_length: int) -> list[list[Item]]:
    """Once for all the seeds, folds and rates that this process runs."""
    tokenizer = load_tokenizer(encoder).backend_tokenizer
    return [encode(tokenizer, order, method, max_length) for order in _orders(task.examples, method)]


def _orders(examples: Sequence[Example], method: Method) -> list[Sequence[Example]]:
    if method != "cross-encoder":
        return [examples]
    return [examples, [replace(example, texts=example.texts[::-1]) for example in examples]]
