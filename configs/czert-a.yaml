# Czert-A's method: ALBERT-base, trained as Czert-B is. Theirs is uncased; this one keeps case.
# For ALBERT's own recipe, add pretrain.pair_task=sop pretrain.masking=span.
extends: czert-b
model: {architecture: albert}
