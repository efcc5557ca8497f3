# BCP on LA divides the rate by ten every 2,500 of its 15,000 self-training steps.
rate: {_target_: scripts.training.schedule.Stepped, peak: "@learning_rate", parts: 6}
