"""Encoding a corpus's text, where `[MASK]` or `</s>` is only something that someone wrote."""

import json
from dataclasses import dataclass

from tokenizers import Tokenizer, models


@dataclass(frozen=True)
class PlainTokenizer:
    tokenizer: Tokenizer
    """Yields no special token but the unknown one. A token's offsets include the space before it."""
    special_ids: frozenset[int]
    unknown_id: int | None


def plain(original: Tokenizer) -> PlainTokenizer:
    spec = json.loads(original.to_str())
    spec.update(post_processor=None, padding=None, truncation=None)
    special_ids = frozenset(token["id"] for token in spec["added_tokens"] if token["special"])
    model = spec["model"]
    if isinstance(original.model, models.Unigram):
        unknown_id = model["unk_id"]
        # SentencePiece lists special tokens among its pieces and would match them in text.
        # No piece with a space in it can match.
        for special_id in special_ids.intersection(range(len(model["vocab"]))):
            model["vocab"][special_id][0] += " "
        spec["added_tokens"] = [token for token in spec["added_tokens"] if not token["special"]]
    else:
        unknown_id = original.token_to_id(model["unk_token"]) if model["unk_token"] else None
    tokenizer = Tokenizer.from_str(json.dumps(spec))
    tokenizer.encode_special_tokens = True
    return PlainTokenizer(tokenizer, special_ids, unknown_id)
