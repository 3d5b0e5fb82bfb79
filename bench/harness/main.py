"""What bench/run does."""

import shlex
import sys
from pathlib import Path

from harness import campaign, flags, process, report, results, terminal
from harness.errors import UsageError


def _run(arguments: list[str], default_build: Path) -> int:
    chosen = flags.parse(arguments, default_build)
    if chosen.report:
        measured = results.load(chosen.report)
    else:
        measured = campaign.measure(chosen, shlex.join(["bench/run", *arguments]))
    path = report.write(measured, chosen.output, not chosen.no_plots)
    print(f"{terminal.render(measured)}\nReport: {path}")
    return 1 if any(cell.failed for cell in measured.cells) else 0


def main(arguments: list[str], default_build: Path) -> int:
    process.treat_termination_as_interrupt()
    try:
        return _run(arguments, default_build)
    except (UsageError, OSError) as error:
        print(f"bench/run: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("bench/run: interrupted; --report shows the programs that had finished", file=sys.stderr)
        return 130
