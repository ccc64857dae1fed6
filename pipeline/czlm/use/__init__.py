"""Put a model to work: each function takes a model and many texts, and gives one result for each.

A model is a run folder, which stands for whichever of its models suits the verb, a stock model
folder, or a name on the Hub. Importing this package does not import torch.
"""

from czlm.use.meaning import Group, Label, classify, cluster, embed, similarity
from czlm.use.rewriting import Variant, rewrite
from czlm.use.words import Filling, Suspect, fill, spot

__all__ = [
    "Filling",
    "Group",
    "Label",
    "Suspect",
    "Variant",
    "classify",
    "cluster",
    "embed",
    "fill",
    "rewrite",
    "similarity",
    "spot",
]
