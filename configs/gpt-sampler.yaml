# A tiny causal model on `sampler`'s text, in about ten minutes on one CPU core.
extends: sampler
model: {architecture: llama}
pretrain: {flops: 2e13}
embed: null
eval: {tasks: []}
