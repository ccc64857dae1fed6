# Continues mmBERT-base on the text of modernbert-base, with its vocabulary trimmed for Czech.
extends: modernbert-base
model: {init_from: jhu-clsp/mmBERT-base}
tokenizer: {trim: 49152}
pretrain:
  tokens: 10e9
  mask_rate: 0.15
  batch_tokens: 524288
  phases:
    - {start: 0.8, weights: {wikipedia: 12}}
    - {start: 0.9, seq_len: 8192, prefer_long: 4}
  milestones: [5000, 10000]
