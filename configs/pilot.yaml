# Finds pretrain.rate_factor for modernbert-base on a narrow twin, for about 2% of its FLOPs.
extends: modernbert-base
model: {width: 256}
pretrain:
  tokens: 1e9
  causal_share: 0
  phases: []
  milestones: []
  watch: []
sweep:
  pretrain.rate_factor: [0.5, 1, 2, 4]
