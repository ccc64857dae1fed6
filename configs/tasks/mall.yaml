# Product reviews from Mall.cz, published by the University of West Bohemia.
# Give the folder of positive.txt, neutral.txt and negative.txt as `path`.
kind: sentiment
reader: classes
labels: [negative, neutral, positive]
test_share: 0.2
max_length: 256
metric: macro_f1
credit: Ivan Habernal, Tomáš Ptáček and Josef Steinberger (2013), University of West Bohemia
license: see the licence that comes with the files
