# BERT-base on whole-word masks: nine tenths of the steps at length 128, the rest at 512.
extends: public
model: {architecture: bert, size: base}
pretrain:
  steps: 250000
  seq_len: 128
  batch_tokens: 131072
  phases: [{start: 0.9, seq_len: 512}]
