"""nnU-Net's trainer with a budget in minutes. Only nnU-Net imports this file, in its own environment."""

import os
import time

import torch
from nnunetv2.configuration import default_num_processes
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer


class TimedTrainer(nnUNetTrainer):
    """The learning rate falls to zero as the budget runs out, and no time goes to validation."""

    def run_training(self) -> None:
        torch.set_num_threads(default_num_processes)  # its command would take every core, whatever it is allowed
        self.on_train_start()
        self.network.train()
        start, budget, steps = time.monotonic(), 60 * float(os.environ["MINUTES"]), 0
        while (progress := (time.monotonic() - start) / budget) < 1:
            self.lr_scheduler.step(progress * self.num_epochs)
            self.train_step(next(self.dataloader_train))
            steps += 1
        print(f"Trained for {steps} steps")
        self.on_train_end()
