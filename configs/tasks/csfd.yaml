# Film reviews. The download is a tenth of the set, whose scores are not comparable with published ones.
# For the whole set, give the folder of positive.txt, neutral.txt and negative.txt as `path`.
kind: sentiment
labels: {"0": negative, "1": neutral, "2": positive}
test_share: 0.2
max_length: 512
metric: macro_f1
credit: Ivan Habernal, Tomáš Ptáček and Josef Steinberger (2013), University of West Bohemia
license: not stated
published:
  - source: Czert's README (github.com/kiv-air/Czert)
    protocol: macro-F1 on the whole set, not the tenth; one fixed split with 20% for testing
    scores: {mBERT: 82.80, SlavicBERT: 82.51, Czert-A: 79.58, Czert-B: 84.79}
download:
  - name: csfd-test.tsv
    url: https://raw.githubusercontent.com/DominikVladar/KIV_NLP-E/54fdb004b6ffcbe5a52f3f0ae6e3190eb51f9d0e/cv03/data/csfd-test.tsv
    sha256: ac75dea7951884dbd200b4e9de33d2fa3e13e30355c8f7f876e3f3a95f03e390
