"""How well a tokenizer fits some texts."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain

from tokenizers import Tokenizer

from czlm_tokenizer.plain import plain
from czlm_tokenizer.report import Fit

BATCH = 256


def measure(name: str, tokenizer: Tokenizer, texts: Mapping[str, Sequence[str]]) -> Fit:
    """Count tokens, without `[CLS]` and `[SEP]`, over each source's texts."""
    encoder = plain(tokenizer)
    counts: Counter[int] = Counter()
    words = 0
    by_source = {}
    for source, own in texts.items():
        before = counts.total()
        for start in range(0, len(own), BATCH):
            encodings = encoder.tokenizer.encode_batch_fast(own[start : start + BATCH])
            counts.update(chain.from_iterable(encoding.ids for encoding in encodings))
        if own_words := sum(len(text.split()) for text in own):
            by_source[source] = (counts.total() - before) / own_words
            words += own_words
    tokens = counts.total()
    unknown = 0 if encoder.unknown_id is None else counts[encoder.unknown_id]
    vocab_size = tokenizer.get_vocab_size()
    return Fit(
        name=name,
        vocab_size=vocab_size,
        words=words,
        tokens=tokens,
        tokens_per_word=tokens / max(words, 1),
        unknown_tokens=unknown,
        unknown_rate=unknown / max(tokens, 1),
        unused_entries=vocab_size - len(encoder.special_ids.union(counts)),
        tokens_per_word_by_source=by_source,
    )
