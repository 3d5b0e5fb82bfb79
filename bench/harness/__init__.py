"""The benchmark harness; docs/benchmarking.md has its use and method.

audit, errors, machine, memory, placement, plots, process, progress, stats and tables know nothing of the
suites, and serve any experiment.
"""
