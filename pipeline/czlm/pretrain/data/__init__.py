"""Training batches, as a pure function of the seed and the step. Only `feed.py` needs torch."""
