from typing import Any

import fire

from .commands import commands, evaluate, predict, startup
from .failures import failures
from .gpu import gpu
from .labelling import confidence, nested, slices, suggestions, undrawn
from .nnunet import nnunet
from .pools import pool
from .releases import ct_check, ct_predict, hippocampi, scoring
from .scale import large_scan, many_scans
from .sooner import sooner
from .step import overhead, step
from .suite import suite

SPEED: list[Any] = [step, overhead, predict, evaluate, startup, commands, many_scans, large_scan]
SPEED += [ct_check, ct_predict, hippocampi, scoring, sooner, gpu]
fire.Fire(
    {
        job.__name__: job
        for job in (*SPEED, suite, confidence, failures, suggestions, slices, undrawn, nested, pool, nnunet)
    }
)
