"""Runs the experiments. Each has a module whose plan() only describes it; runner and report do the rest."""
