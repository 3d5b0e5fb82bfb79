"""The experiments. Each module of `plans` is one, and registers by defining EXPERIMENT."""

import importlib
import pkgutil

from experiments import plans
from harness.plan import Benchmark


def find_all() -> list[Benchmark]:
    names = [module.name for module in pkgutil.iter_modules(plans.__path__)]
    return [importlib.import_module(f"{plans.__name__}.{name}").EXPERIMENT.benchmark(name) for name in names]
