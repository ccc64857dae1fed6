# A tiny causal model on `sampler`'s text, in about ten minutes on one CPU core, and as long again for its task.
extends: sampler
model: {architecture: llama}
pretrain: {flops: 2e13}
embed: null
eval:
  seeds: [1]
  epochs: null
  rates: [6e-3]
  layer_decay: 0.9
  baselines: [nearest, random, lstm]
  tasks:
    - {name: cs-restaurants, path: $CZLM_DATA/generation/cs_restaurants}
