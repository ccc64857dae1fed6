# ELECTRA-small with the published batch and steps. The first real model to train: one GPU is enough.
extends: public
model: {architecture: electra, size: small}
pretrain:
  steps: 1000000
  seq_len: 128
  batch_tokens: 16384
  log_every: 100
  heldout_every: 10000
  checkpoint_every: 10000
