"""From a checked case to a batch: preprocess, cache, sample and augment."""
