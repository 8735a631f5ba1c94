"""One-node benchmarks against the peers. Run `python -m benchmarks.operators --help`."""
