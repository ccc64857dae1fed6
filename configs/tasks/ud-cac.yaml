# Parts of speech in UD_Czech-CAC. Give the treebank's folder as `path`.
# A low-resource test: it trains on the 603 sentences of the treebank's development file.
kind: tagging
reader: conllu
files: {train: cs_cac-ud-dev.conllu, test: cs_cac-ud-test.conllu}
metric: accuracy
credit: Barbora Hladká and Daniel Zeman, UD_Czech-CAC
license: CC-BY-SA-4.0
