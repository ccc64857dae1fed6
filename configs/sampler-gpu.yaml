# `sampler` with a small model, sized for eight minutes on one H100. It has not been run on one.
extends: sampler
tokenizer: {vocab_size: 16384}
model: {size: small}
pretrain:
  tokens: 2e8  # Four and a half minutes at a cautious 750,000 tokens a second, and three to compile.
  batch_tokens: 32768
  heldout_every: 1000
embed: {steps: 1000, batch_size: 256, learning_rate: 1e-3, compile: false}
eval:
  seeds: [1]
  rates: [2e-4, 6e-4]
  epochs: 3
  tasks:
    - {name: facebook, path: $CZLM_DATA/sentiment/facebook}
    - {name: svob-headlines, path: $CZLM_DATA/sts/svob, epochs: 10, methods: [siamese]}
    - {name: svob-images, path: $CZLM_DATA/sts/svob, epochs: 10, methods: [siamese]}
