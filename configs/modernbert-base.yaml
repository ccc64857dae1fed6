# ModernBERT-base on the whole public corpus. docs/allocation.md shows how to pilot, watch and branch it.
extends: public
corpus:
  sources:  # Each limit_gb is just more than the whole, so that `plan` can price it before the download.
    - {name: wikipedia, hub: wikimedia/wikipedia, config: 20231101.cs, limit_gb: 3, weight: 2, license: CC-BY-SA-3.0}
    - name: fineweb-2
      hub: HuggingFaceFW/fineweb-2
      config: ces_Latn
      limit_gb: 220
      filters: web
      select: {like: [wikipedia], keep: 0.7}  # A smaller share would lose the informal text too.
      license: ODC-By-1.0
model: {architecture: modernbert, size: base}
pretrain:
  tokens: 30e9
  seq_len: 1024
  batch_tokens: 131072
  phases:
    - {start: 0.1, batch_tokens: 262144}
    - {start: 0.2, batch_tokens: 524288}
    - {start: 0.8, mask_rate: 0.15, weights: {wikipedia: 12}}  # The rate decays on more of the best text.
    - {start: 0.95, seq_len: 8192, prefer_long: 4}
  milestones: [30000, 40000, 50000]
  watch: [ud-agreement]
eval:
  tasks: [facebook, csfd, svob-headlines, svob-images, cna, ud-agreement]
