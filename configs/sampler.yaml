# Real Czech text and tasks from $CZLM_DATA; docs/results.md says what that folder holds.
extends: laptop
corpus:
  sources:  # Most of the text is law and old literature, so the newer prose weighs more.
    - {name: eltec, path: $CZLM_DATA/pretrain/eltec.jsonl.zst, license: CC-BY-4.0}
    - {name: laws, path: $CZLM_DATA/pretrain/laws.jsonl.zst, license: MIT}
    - {name: verse, path: $CZLM_DATA/pretrain/verse.jsonl.zst, license: CC-BY-SA-4.0}
    - {name: mkp_books, path: $CZLM_DATA/pretrain/mkp_books.jsonl.zst, weight: 2, license: public domain}
    - {name: libreoffice_help, path: $CZLM_DATA/pretrain/libreoffice_help.jsonl.zst, license: MPL-2.0}
    - {name: cesko_digital, path: $CZLM_DATA/pretrain/cesko_digital.jsonl.zst, weight: 4, license: MIT}
    - {name: faktaoklimatu, path: $CZLM_DATA/pretrain/faktaoklimatu.jsonl.zst, weight: 4, license: CC-BY-4.0}
    - {name: naucse_python, path: $CZLM_DATA/pretrain/naucse_python.jsonl.zst, license: CC-BY-SA-4.0}
    - {name: parczech, path: $CZLM_DATA/pretrain/parczech.jsonl.zst, weight: 4, license: CC0-1.0}
    - {name: python_cz_blog, path: $CZLM_DATA/pretrain/python_cz_blog.jsonl.zst, weight: 4, license: CC-BY-4.0}
embed:  # Contrastive training on crops of present-day Czech.
  pairs:
    - {name: ohlasy, path: $CZLM_DATA/modern/ohlasy.jsonl.zst, columns: {text: text}}
    - {name: wmt, path: $CZLM_DATA/parallel/wmt.jsonl.zst, columns: {text: cs}, weight: 3}
    - {name: multi30k, path: $CZLM_DATA/parallel/multi30k.jsonl.zst, columns: {text: cs}, license: non-commercial research}
  steps: 5000
  crop_words: [4, 14]
  learning_rate: 3e-3
  max_length: 64
  log_every: 250
eval:
  epochs: 4
  rates: [3e-4, 1e-3, 3e-3]
  tasks:  # Larger development sets than the usual tenth, which is too few examples to choose by.
    # Contrastive training wears away what so small a model knows of single words, so three tasks go without it.
    - {name: cnec, path: $CZLM_DATA/ner/cnec, before_embed: true, rates: [1e-3, 3e-3, 6e-3]}
    - {name: ud-cac, path: $CZLM_DATA/ud, before_embed: true, dev_share: 0.2, rates: [3e-3, 6e-3, 1.2e-2]}
    - {name: facebook, path: $CZLM_DATA/sentiment/facebook, before_embed: true, dev_share: 0.2, epochs: 3}
    # A model this small cannot learn to compare two texts as a cross-encoder.
    - {name: svob-headlines, path: $CZLM_DATA/sts/svob, dev_share: 0.3, epochs: 10, methods: [siamese, zero-shot]}
    - {name: svob-images, path: $CZLM_DATA/sts/svob, dev_share: 0.3, epochs: 10, methods: [siamese, zero-shot]}
    - {name: cna, path: $CZLM_DATA/sts/cna}
