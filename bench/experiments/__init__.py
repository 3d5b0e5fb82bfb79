"""The experiments beside the benchmark suites; docs/experiments.md has their use and method."""
