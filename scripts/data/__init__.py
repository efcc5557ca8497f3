"""From files to batches: find cases, read them, check them, plan, cache, sample and augment."""
