"""The experiments, one module each, found through the `introspection.benchmarks` entry points."""
