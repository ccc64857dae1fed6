# A small model from scratch on present-day Czech from $CZLM_DATA, in about 95 minutes on one CPU core.
extends: laptop
corpus:
  sources:
    - {name: mall, path: $CZLM_DATA/informal/mall.jsonl.zst, weight: 2, license: CC-BY-NC-SA-3.0}
    - {name: csfd_comments, path: $CZLM_DATA/informal/csfd_comments.jsonl.zst, weight: 2}
    - {name: ohlasy, path: $CZLM_DATA/modern/ohlasy.jsonl.zst}
    - {name: snemovna, path: $CZLM_DATA/modern/snemovna.jsonl.zst, weight: 0.5}
    - {name: vlada_press, path: $CZLM_DATA/modern/vlada_press.jsonl.zst, weight: 0.5}
    - {name: juniorguru, path: $CZLM_DATA/modern/juniorguru.jsonl.zst, license: CC-BY-SA-4.0}
    - {name: wmt, path: $CZLM_DATA/parallel/wmt.jsonl.zst, text_field: cs, weight: 2}
    - {name: tatoeba, path: $CZLM_DATA/parallel/tatoeba.jsonl.zst, text_field: cs, license: CC-BY-2.0}
    - {name: cesko_digital, path: $CZLM_DATA/pretrain/cesko_digital.jsonl.zst, license: MIT}
    - {name: faktaoklimatu, path: $CZLM_DATA/pretrain/faktaoklimatu.jsonl.zst, license: CC-BY-4.0}
    - {name: mkp_books, path: $CZLM_DATA/pretrain/mkp_books.jsonl.zst, license: public domain}
    - {name: hplt, path: $CZLM_DATA/web/hplt.jsonl.zst, license: MIT}
tokenizer: {vocab_size: 16384}
model: {layers: 4, width: 256, heads: 8, feed_forward: 384}
pretrain:
  flops: 5e14
  batch_tokens: 4096
  phases:
    - {start: 0.5, weights: {mall: 4, csfd_comments: 4}}  # More informal text while the rate decays.
  checkpoint_every: 250
  watch: [grammar]
eval:
  baselines: [majority, tfidf]
  tasks:
    - {name: grammar, kind: minimal-pairs, path: $CZLM_DATA/ud-more}
    - {name: cnec, path: $CZLM_DATA/ner/cnec, epochs: 4, rates: [1e-3]}
    - {name: ud-cac, path: $CZLM_DATA/ud, dev_share: 0.2, epochs: 10, rates: [1e-3, 3e-3]}
    - {name: facebook, path: $CZLM_DATA/sentiment/facebook, dev_share: 0.2, epochs: 3, rates: [2e-4, 5e-4], methods: [classifier, mix]}
