# The Czech Named Entity Corpus with BIO tags. Give the folder of its three files as `path`.
kind: tagging
reader: bio
files: {train: train.txt, dev: dev.txt, test: test.txt}
metric: entity_f1
credit: Magda Ševčíková, Zdeněk Žabokrtský, Jana Straková and Milan Straka
license: CC-BY-NC-SA-3.0
published:
  - source: Czert's README (github.com/kiv-air/Czert)
    protocol: entity F1
    scores: {mBERT: 86.23, SlavicBERT: 86.57, Czert-A: 72.95, Czert-B: 86.27}
