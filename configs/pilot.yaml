# Finds pretrain.rate_factor for modernbert-base on a narrow twin, for about 2% of its FLOPs.
extends: modernbert-base
model: {width: 256}
pretrain:
  tokens: 1e9
  causal_share: 0  # Logits for every token would take most of so narrow a model's budget.
  phases: []
  milestones: []
  watch: []
sweep:
  pretrain.rate_factor: [0.5, 1, 2, 4]
