# Fine-grained CutMix in place of pasting: tiles are shuffled across the batch.
mixer: {_target_: scripts.method.mixers.TileShuffle}
