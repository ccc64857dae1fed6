# ELECTRA-base with the published batch and steps.
extends: public
model: {architecture: electra, size: base}
pretrain:
  steps: 766000
  seq_len: 512
  batch_tokens: 131072
  heldout_every: 5000
  checkpoint_every: 5000
