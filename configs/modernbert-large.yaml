# ModernBERT-large on the text and the schedule of modernbert-base, for about three passes.
extends: modernbert-base
model: {size: large}
pretrain:
  tokens: 100e9
  batch_tokens: 262144
  phases:
    - {start: 0.1, batch_tokens: 524288}
    - {start: 0.2, batch_tokens: 1048576}
    - {start: 0.8, mask_rate: 0.15, weights: {wikipedia: 6}}
    - {start: 0.95, seq_len: 8192, prefer_long: 4}
  milestones: [40000, 60000, 80000]
