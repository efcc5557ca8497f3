"""Speed and memory as ratios within one run, and studies with hidden labels. `python -m benchmarks --help` lists the jobs."""
