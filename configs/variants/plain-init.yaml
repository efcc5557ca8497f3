# Pre-training without copy-paste.
pretrain_mixer::mask: null
