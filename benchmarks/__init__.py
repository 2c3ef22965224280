"""Times geombench beside its peers: `python -m benchmarks --help`."""
