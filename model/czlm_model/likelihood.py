"""How likely a pretrained model finds a text, in the way that suits its objective."""

import re

import torch
from torch.nn import functional as F

from czlm_model.batches import collate
from czlm_model.encoding import Item, Row, truncating
from czlm_model.inference import BATCH_TOKENS, LoadedModel
from czlm_model.stored import Kind


@torch.no_grad()
def log_likelihood(loaded: LoadedModel, text: str, word_at: int | None = None) -> float:
    """A masked model's is the pseudo-log-likelihood, and a discriminator's that no token was replaced.

    To compare texts that differ only in the word at that character, a masked model predicts only that one.
    """
    tokenizer, device = loaded.tokenizer, loaded.model.device
    encoding = truncating(tokenizer.backend_tokenizer, loaded.max_length - loaded.stored.causal).encode(text)
    ids, words = encoding.ids, encoding.word_ids
    if not (inner := [at for at, word in enumerate(words) if word is not None]):
        return 0.0
    if loaded.stored.head is Kind.DISCRIMINATOR:
        batch = collate([Item((Row(ids, encoding.type_ids, inner),))], loaded.pad_id, device)
        return float(F.logsigmoid(-loaded(batch)).sum())
    if loaded.stored.causal:
        start = next(
            own for own in (tokenizer.bos_token_id, tokenizer.eos_token_id, ids[0]) if own is not None
        )
        row = (ids[: inner[0]] or [start]) + [ids[at] for at in inner]
        rows = [Row(row, [0] * len(row), range(len(row) - len(inner) - 1, len(row) - 1))]
    else:
        if word_at is not None:
            end = word_at + len(re.split(r"\W", text[word_at:])[0])
            spans = encoding.offsets
            if not (inner := [at for at in inner if spans[at][0] < end and spans[at][1] > word_at]):
                return 0.0  # It lies beyond what the model reads.
        # The rest of a word is masked too, or it would give the token away (Kauf and Ivanova, 2023).
        hidden = ([at for at in inner if at >= own and words[at] == words[own]] for own in inner)
        rows = [
            Row(
                [tokenizer.mask_token_id if at in own else id for at, id in enumerate(ids)],
                encoding.type_ids,
                own[:1],
            )
            for own in hidden
        ]
    step = max(BATCH_TOKENS // len(ids), 1)
    batches = (
        collate([Item(tuple(rows[at : at + step]))], loaded.pad_id, device)
        for at in range(0, len(rows), step)
    )
    logits = torch.cat(list(map(loaded.token_logits, batches)))
    return -float(F.cross_entropy(logits, torch.tensor(ids, device=device)[inner], reduction="sum"))
