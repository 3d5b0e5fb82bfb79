"""Measures everything that the flags choose."""

import shutil
from argparse import Namespace
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import audit, machine, selection
from harness.placement import Topology
from harness.progress import Progress
from harness.results import Cell, Results
from harness.runner import Directories, Runner
from harness.selection import Program
from harness.workload import Workload

RESULTS_FILE = "results.json"


def _prepare(programs: list[Program]) -> list[Workload]:
    """All at once, so that a missing input shows at the start and not after an hour."""
    progress = Progress(len(programs))
    workloads = []
    try:
        for program in programs:
            progress.step(f"{program.suite.name}/{program.name}: input")
            workloads.append(program.prepare())
    finally:
        progress.finish()
    return workloads


def _directories(flags: Namespace, needs_nvm: bool, stack: ExitStack) -> Directories:
    def temporary(parent: Path) -> Path:
        parent.mkdir(parents=True, exist_ok=True)
        return Path(stack.enter_context(TemporaryDirectory(prefix="nvthreads-bench-", dir=parent)))

    store = temporary(flags.store_dir)
    nvm = temporary(flags.nvm_dir) if needs_nvm else store
    failures = flags.output / "failed-runs"
    flags.output.mkdir(parents=True, exist_ok=True)
    shutil.rmtree(failures, ignore_errors=True)
    return Directories(temporary(flags.work_dir), store, nvm, failures)


def measure(flags: Namespace, invocation: str) -> Results:
    programs = selection.programs(flags)
    columns = selection.columns(flags)
    topology = Topology()
    placements = {threads: topology.place(threads) for threads in flags.threads or [topology.cores]}
    results = Results(
        invocation,
        datetime.now(UTC).isoformat(timespec="seconds"),
        flags.size,
        flags.repetitions,
        machine.describe() | {"File system of inputs and outputs": machine.file_system(flags.work_dir)},
        {threads: placement.description for threads, placement in placements.items()},
        list(dict.fromkeys(program.suite for program in programs)),
        columns,
    )
    workloads = _prepare(programs)
    steps = sum(flags.repetitions + 1 + audit.is_needed(column.environment) for column in columns)
    progress = Progress(len(programs) * len(placements) * steps)
    with ExitStack() as stack:
        stack.callback(progress.finish)
        directories = _directories(flags, any(column.on_nvm for column in columns), stack)
        for program, workload in zip(programs, workloads, strict=True):
            for threads, placement in placements.items():
                command = workload.command(threads)
                cells = [
                    Cell(
                        program.suite.name,
                        program.name,
                        threads,
                        column.name,
                        command,
                        workload.input_description,
                        breaks_contract=workload.needs_shared_heap and column.private_pages,
                    )
                    for column in columns
                ]
                runner = Runner(workload, placement.cpus, flags.timeout, directories, progress)
                runner.measure(list(zip(columns, cells, strict=True)), flags.repetitions)
                results.cells += cells
                # An interrupted campaign keeps what it has finished.
                results.save(flags.output / RESULTS_FILE)
    results.complete = True
    results.save(flags.output / RESULTS_FILE)
    return results
