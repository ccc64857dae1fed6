# Minimal pairs that czlm makes from FicTree: agreement, and case after a preposition. Nothing is fine-tuned.
kind: minimal-pairs
metric: accuracy
credit: Made from UD_Czech-FicTree, by Tomáš Jelínek and Daniel Zeman
license: CC-BY-NC-SA-4.0
download:
  - name: cs_fictree-ud-train.conllu
    url: https://raw.githubusercontent.com/UniversalDependencies/UD_Czech-FicTree/a2be9641a6172af6798d82ae0bb7270804a955c3/cs_fictree-ud-train.conllu
  - name: cs_fictree-ud-dev.conllu
    url: https://raw.githubusercontent.com/UniversalDependencies/UD_Czech-FicTree/a2be9641a6172af6798d82ae0bb7270804a955c3/cs_fictree-ud-dev.conllu
  - name: cs_fictree-ud-test.conllu
    url: https://raw.githubusercontent.com/UniversalDependencies/UD_Czech-FicTree/a2be9641a6172af6798d82ae0bb7270804a955c3/cs_fictree-ud-test.conllu
