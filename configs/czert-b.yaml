# Czert-B's method (Sido et al., 2021): cased BERT-base, WordPiece, token masks, next-sentence prediction.
# The text is not theirs, and the vocabulary size and the schedule follow BERT, so scores will differ.
extends: public
tokenizer: {kind: wordpiece, vocab_size: 30522}
model: {architecture: bert, size: base, initialisation: stock}
pretrain:
  optimizer: adamw
  learning_rate: 1e-4
  pair_task: nsp
  two_segments: 1
  masking: token
  schedule: linear
  steps: 250000
  seq_len: 128
  batch_tokens: 262144
  phases: [{start: 0.9, seq_len: 512, batch_tokens: 131072}]
