"""GenericSSL's class weights, which favour the classes that are learnt slowly and predicted badly."""

import torch
from torch import Tensor, nn

MEMORY = 50  # steps over which the changes of Dice are averaged
SPEED_POWER = 1 / 5  # tempers the ratio of unlearning to learning
TINY = 1e-8  # keeps logarithms and quotients finite


def _totals(values: Tensor) -> Tensor:
    return values.transpose(0, 1).flatten(1).sum(1)


def weighted_loss(logs: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    """(Cross-entropy + Dice loss) / 2, with a weight for each channel. Dice leaves out the background."""
    probabilities = logs.exp()
    wanted = _totals(truth)
    entropy = -(weights * _totals(logs * truth)).sum() / (weights * wanted).sum()
    dice = (2 * _totals(probabilities * truth) + 1) / (_totals(probabilities) + wanted + 1)
    return (entropy + (weights * (1 - dice))[1:].mean()) / 2


class Difficulty(nn.Module):
    """Follows the Dice of each of `channels` from step to step. A class that a batch lacks stays as it was."""

    history: Tensor  # per channel: the last Dice, and the running means of learning, unlearning and 1 - Dice

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("history", torch.tensor([TINY, 0, 0, 1])[:, None].repeat(1, channels))

    def forward(self, guess: Tensor, truth: Tensor) -> Tensor:
        """The channels' weights, after one more prediction. Both tensors are one-hot."""
        wanted = _totals(truth)
        dice = (2 * _totals(guess & truth) + TINY) / (_totals(guess) + wanted + TINY)
        last = self.history[0]
        change = (dice - last) * (dice / last).log()
        news = torch.stack([change * (dice > last), change * (dice <= last), 1 - dice])
        history = torch.cat([dice[None], self.history[1:].lerp(news, 1 / MEMORY)])
        self.history = torch.where(wanted > 0, history, self.history)
        _, learning, unlearning, error = self.history
        return ((unlearning + TINY) / (learning + TINY)) ** SPEED_POWER * error * len(error)
