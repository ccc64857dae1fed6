# Public Czech text and tasks, on which the recipes for real models build. `czlm fetch` downloads them.
corpus:
  sources:
    - {name: wikipedia, hub: wikimedia/wikipedia, config: 20231101.cs, weight: 2, license: CC-BY-SA-3.0}
    # A fifth of it. Without limit_gb: 66 million documents, 206 GB.
    - {name: fineweb-2, hub: HuggingFaceFW/fineweb-2, config: ces_Latn, limit_gb: 40, filters: web, license: ODC-By-1.0}
eval:
  tasks: [facebook, csfd, svob-headlines, svob-images, cna]
