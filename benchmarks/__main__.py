import fire

from .commands import commands, evaluate, predict, startup
from .scale import large_scan, many_scans
from .step import overhead, step

fire.Fire({job.__name__: job for job in (step, overhead, predict, evaluate, startup, commands, many_scans, large_scan)})
