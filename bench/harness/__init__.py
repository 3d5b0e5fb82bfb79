"""The benchmark harness. It knows no suite and no experiment: plan.py has what those give it."""
