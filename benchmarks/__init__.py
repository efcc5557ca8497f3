"""Speed, memory, and studies with hidden labels. `python -m benchmarks --help` lists the jobs."""
