"""Writing with causal models: facts, decoding, the ways to fine-tune, and the scores of texts."""
