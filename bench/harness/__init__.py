"""The benchmark harness; docs/benchmarking.md has its use and method.

errors, stats, machine, placement, process, progress, tables and plots know nothing of the suites, and serve
any experiment.
"""
