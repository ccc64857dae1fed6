"""Examples to token ids."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from tokenizers import Tokenizer

from czlm_eval.examples import Example
from czlm_eval.settings import Method


@dataclass(frozen=True, slots=True)
class Row:
    """One sequence for the model."""

    ids: list[int]
    types: list[int]
    word_starts: Sequence[int] = ()


@dataclass(frozen=True, slots=True)
class Item:
    """One example: a row, the two rows of a siamese pair, or the pieces of a long tagged sentence."""

    rows: tuple[Row, ...]
    truncated: bool = False

    @property
    def length(self) -> int:
        return max(len(row.ids) for row in self.rows)


def encode(tokenizer: Tokenizer, examples: Sequence[Example], method: Method, max_length: int) -> list[Item]:
    tokenizer.no_padding()
    tokenizer.enable_truncation(max_length)
    if method == "tagger":
        return [Item(tuple(_pieces(tokenizer, example.texts))) for example in examples]
    if method == "cross-encoder":
        inputs: list[str | tuple[str, ...]] = [example.texts for example in examples]
    else:
        inputs = [text for example in examples for text in example.texts]
    encodings = tokenizer.encode_batch(inputs)
    size = 2 if method in ("siamese", "zero-shot") else 1
    groups = (encodings[start : start + size] for start in range(0, len(encodings), size))
    return [
        Item(tuple(Row(each.ids, each.type_ids) for each in group), any(each.overflowing for each in group))
        for group in groups
    ]


def _pieces(tokenizer: Tokenizer, words: tuple[str, ...]) -> list[Row]:
    """Halve a sentence until it fits, so that every word gets a prediction."""
    # Joined, not passed as words: a byte-level tokenizer must see the spaces that it saw in pretraining.
    encoding = tokenizer.encode(" ".join(words))
    if encoding.overflowing and len(words) > 1:
        half = len(words) // 2
        return _pieces(tokenizer, words[:half]) + _pieces(tokenizer, words[half:])
    starts = []
    for word, offset in zip(words, accumulate((len(word) + 1 for word in words), initial=0), strict=False):
        tokens = (encoding.char_to_token(offset + place) for place in range(len(word)))
        # A normaliser can erase a whole word, such as a lone soft hyphen.
        starts.append(next((token for token in tokens if token is not None), 0))
    return [Row(encoding.ids, encoding.type_ids, starts)]
