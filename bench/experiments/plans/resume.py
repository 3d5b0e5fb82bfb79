"""Both runs of a killed, unmodified k-means under --resume, against starting it again.

The program knows nothing of the library, and prints a line after each iteration. It is killed from outside
once a share of the lines are there, and the same command is run again. The figure is the time of both runs
together. Natively the second starts again, so the most that can be gained is just under 2. The output must
have each iteration once.
"""

import os
import signal
from dataclasses import dataclass, replace
from pathlib import Path

from experiments.case import Case, execute, parse
from experiments.experiment import Experiment
from harness.configurations import NATIVE, RESUME
from harness.errors import RunError
from harness.plan import Plan, Session, Size
from harness.plots import Axis
from harness.results import Goal, Sample, Work

_ITERATIONS = 200
_AGAIN = replace(NATIVE, name="native, start again", arguments={"progress": 1})
_RESUME = replace(RESUME, arguments=_AGAIN.arguments)


@dataclass(frozen=True)
class _BothRuns(Case):
    lines_before_the_kill: int = 0

    def measure(self, session: Session, directory: Path) -> list[Sample]:
        launch = self.start(session, directory)

        def kill_when_due(group: int) -> None:
            if launch.stdout.read_bytes().count(b"\n") >= self.lines_before_the_kill:
                os.killpg(group, signal.SIGKILL)

        _, first = execute(launch, killed=True, observer=kill_when_due)
        output, second = execute(replace(launch, continues=self.configuration.preloads))
        lines = output.splitlines()
        if lines[:-1] != [str(done + 1) for done in range(_ITERATIONS)]:
            raise RunError("its output has lost or doubled an iteration")
        return [replace(parse(lines[-1])[0], seconds=first.seconds + second.seconds)]


def _plan(size: Size) -> Plan:
    points = size.pick(20000, size.scaled(400000))
    arguments = {"threads": 2, "points": points, "iterations": _ITERATIONS}
    rows = {}
    for share in (50,) if size is Size.SMALL else (10, 30, 50, 70, 90, 99):
        lines = share * _ITERATIONS // 100
        again = _BothRuns(_AGAIN, "kmeans", arguments, lines_before_the_kill=lines)
        resumed = replace(again, configuration=_RESUME, goal=Goal(1 / 1.9) if share == 99 else None)
        rows[Work(f"killed at {share}%", share)] = [again, resumed]
    return Plan(f"k-means of {points:,} points, killed once in {_ITERATIONS} iterations", rows)


_AXIS = Axis("Work done before the kill (%)")
EXPERIMENT = Experiment(
    __doc__, _plan, "s for both runs", 1, _AXIS, logarithmic_times=False, feature="resume"
)
