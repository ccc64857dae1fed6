# Dialogue acts about restaurants in Prague, and the sentences that express them: 3,569, 781 and 842 rows.
# No act of the development or test data has the same type and slots as a training act.
kind: generation
reader: table
files: {train: train.json, dev: devel.json, test: test.json, forms: surface_forms.json}
columns: {source: da, target: text}
respace: true  # The sentences have spaces before their punctuation.
metric: chrf
credit: Ondřej Dušek, Filip Jurčíček and others
license: CC-BY-SA-4.0
download:
  - name: train.json
    url: https://raw.githubusercontent.com/UFAL-DSG/cs_restaurant_dataset/cfe59640760df373c55237355fa098ed25c1ed17/train.json
    sha256: 4dc46649dd44d4fb0c32ac56211ba1c5409b366129102a62b28a3a67cec4a2e7
  - name: devel.json
    url: https://raw.githubusercontent.com/UFAL-DSG/cs_restaurant_dataset/cfe59640760df373c55237355fa098ed25c1ed17/devel.json
    sha256: 433cbcf069fbf1254b2be33d0ec799c55b46d06cc1d84ae19db758301fbe3adf
  - name: test.json
    url: https://raw.githubusercontent.com/UFAL-DSG/cs_restaurant_dataset/cfe59640760df373c55237355fa098ed25c1ed17/test.json
    sha256: 0af728246699009f9d3702386c7a2b4db0318697ffb5333f088b393eb33d03a2
  - name: surface_forms.json
    url: https://raw.githubusercontent.com/UFAL-DSG/cs_restaurant_dataset/cfe59640760df373c55237355fa098ed25c1ed17/surface_forms.json
    sha256: 351923ab3bb4b4ddbe3f71ec25c8db597847c306cab236ab3aa44579972a1ec1
