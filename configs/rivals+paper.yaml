# Joins a rival under a preset or the `paper` variant. As published, it has one stage and no copy-paste.
pretrain_share: 0
pretrain_mixer::mask: null
