# A tiny model that pretrains in two to four minutes on one CPU core. Give it corpus.sources and eval.tasks.
tokenizer: {vocab_size: 4096}
model: {architecture: modernbert, size: tiny}
pretrain:
  flops: 9.1e12
  seq_len: 128
  batch_tokens: 2048
  decay_share: 0.5
  log_every: 50
  heldout_every: 500
  heldout_tokens: 65536
eval:
  seeds: [1, 2]
  rates: [1e-3, 3e-3, 6e-3]
  layer_decay: 1  # As for the random weights, so that both get the same search.
