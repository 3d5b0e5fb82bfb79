"""Attaching and detaching a pool, and exposure against overhead.

In the first rows, one thread attaches a pool, reads a word of a random page, and detaches it. Every page is
mapped beforehand, and one in 64 holds data. On a CPU without protection keys the two rows are alike.

The other rows run the code of examples/kv.c: nine gets to one set, of uniformly random keys. While the pool
is attached, it looks keys up, copies values, and commits the batch as one region. While it is detached, it
parses lines, computes each value's CRC-32 a byte at a time, and encodes replies in Base64. Requests and
replies lie in memory, so no waiting lowers the exposure. The native run that checks them has a stand-in pool.

Overhead is against the same batches with the pool attached throughout. Exposure is the median share of the
timed part that `nvpool_exposure` counts as attached. It cannot fall below the share that the table takes,
which belongs to the workload. The MERR paper's simulated hardware gave 30% exposure for 10.9% overhead.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

from experiments.case import Case
from experiments.configurations import DECLARED, PRIVATE_ON_PMEM
from experiments.experiment import Experiment
from harness import plots
from harness.plan import Plan, Size
from harness.report import Part, Plot, Table
from harness.results import Goal, Results, Work

_THROUGHOUT, _EACH_BATCH = "attached throughout", "attached for each batch"
# The goal, in percent.
_MOST_OVERHEAD = 10
_MOST_EXPOSED = 30


def _plan(size: Size) -> Plan:
    rows = {}
    for label, keys in (("with keys", "1"), ("without keys", "0")):
        rows[Work(f"attach and detach, {label}")] = [
            Case(
                DECLARED.named(f"{mebibytes:,} MiB").having(NVTHREADS_KEYS=keys),
                "attach",
                {"mebibytes": mebibytes, "windows": size.scaled(20_000)},
                goal=goal,
            )
            for mebibytes, goal in ((1, None), (size.pick(8, 4096), Goal(2)))
        ]
    values = (64,) if size is Size.SMALL else (64, 1024)
    batches = (16,) if size is Size.SMALL else (1, 16, 64, 256, 1024)
    writes = (("nvwrite", DECLARED), ("plain stores", PRIVATE_ON_PMEM))
    for value_bytes, (write, ours), batch in product(values, writes, batches):
        # So that the slower configuration takes some tenths of a second.
        guess_ns = 500 + 5 * value_bytes + 20_000 // batch + (0 if ours is DECLARED else 3000)
        work = {
            "keys": size.pick(100, 10_000),
            "value_bytes": value_bytes,
            "batch": batch,
            "requests": size.scaled(300_000_000 // guess_ns),
        }
        curve = f"{value_bytes} bytes, {write}"
        rows[Work(f"{curve}, batches of {batch}", batch, curve)] = [
            Case(replace(ours, name=name, arguments={"detaches": detaches}), "kv", work)
            for detaches, name in enumerate((_THROUGHOUT, _EACH_BATCH))
        ]
    return Plan("Pools", rows)


def _exposure(results: Results) -> Iterator[Part]:
    lines = [["Work", "Verdict", "Table's share if never detached (%)", "Exposed (%)", "Overhead (%)"]]
    curves: dict[str, dict[str, tuple[float, float]]] = {}
    for row in results.rows():
        if _EACH_BATCH in row and (ratio := row[_EACH_BATCH].over(row[_THROUGHOUT])):
            work, overhead = row[_EACH_BATCH].work, ratio.map(lambda times: 100 * (times - 1))
            exposed, share = 100 * row[_EACH_BATCH].median("exposed"), 100 * row[_THROUGHOUT].median("table")
            verdict = overhead.verdict(_MOST_OVERHEAD) if exposed <= _MOST_EXPOSED else "missed"
            lines.append([work.label, verdict, f"{share:.1f}", f"{exposed:.1f}", overhead.format(1)])
            curves.setdefault(work.panel, {})[f"{work.x:g}"] = overhead.value, exposed
    yield Table(
        f"Exposure; the goal is at most {_MOST_EXPOSED}% for an overhead of {_MOST_OVERHEAD}%", lines, 2
    )
    if curves:
        title = "The key-value example, by requests in a batch"
        x, y = plots.Axis("Overhead (%)", logarithmic=True), plots.Axis("Time attached (%)")
        goal = _MOST_OVERHEAD, _MOST_EXPOSED
        yield Plot(
            "plot.svg", title, partial(plots.trade_off, title=title, x=x, y=y, curves=curves, goal=goal)
        )


EXPERIMENT = Experiment(__doc__, _plan, "µs a window or a request", 1e6, more=_exposure, feature="spaces")
