import fire

from .commands import commands, evaluate, predict, startup
from .labelling import confidence, nested, slices, suggestions, undrawn
from .nnunet import nnunet
from .pools import pool
from .scale import large_scan, many_scans
from .step import overhead, step
from .suite import suite

SPEED = step, overhead, predict, evaluate, startup, commands, many_scans, large_scan
fire.Fire(
    {job.__name__: job for job in (*SPEED, suite, confidence, suggestions, slices, undrawn, nested, pool, nnunet)}
)
