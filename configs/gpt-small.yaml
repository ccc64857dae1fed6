# A causal model of GPT-2 small's size, with Llama's layers, on about one pass over the public text.
extends: public
model: {architecture: llama, size: base}
pretrain:
  tokens: 10e9
  seq_len: 1024
  batch_tokens: 262144
  log_every: 50
  heldout_every: 2000
  checkpoint_every: 2000
eval: {tasks: []}
