# ModernBERT-base's shape and masking, with a growing batch, on a budget that a small allocation has.
extends: public
model: {architecture: modernbert, size: base}
pretrain:
  tokens: 30e9
  seq_len: 1024
  batch_tokens: 131072
  phases:
    - {start: 0.1, batch_tokens: 262144}
    - {start: 0.2, batch_tokens: 524288}
    - {start: 0.8, mask_rate: 0.15}
