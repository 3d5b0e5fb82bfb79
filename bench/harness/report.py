"""Writes report.md with its plots, and the summary for the terminal. A benchmark gives its own parts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import figures, plots
from harness.results import OF_BASELINE, Cell, Results, Row, Work, count_threads, first, mean_ratio
from harness.stats import Estimate

ABSENT = "–"
_BREACH = "†"
_SHORT = "‡"


@dataclass(frozen=True)
class Table:
    """The first line names the columns. A table with no other line is left out."""

    heading: str
    lines: Sequence[Sequence[str]]
    text_columns: int = 1
    """Later columns hold numbers, and are aligned to the right."""
    terminal_columns: int | None = None
    """The terminal shows only so many."""

    def plain(self) -> str:
        lines = [line[: self.terminal_columns] for line in self.lines]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]

        def pad(index: int, text: str) -> str:
            return text.ljust(widths[index]) if index < self.text_columns else text.rjust(widths[index])

        padded = ("  ".join(pad(*item) for item in enumerate(line)).rstrip() for line in lines)
        return "\n".join([self.heading, *padded])

    def markdown(self) -> str:
        names, *body = ([text.replace("|", "\\|").replace("\n", " ") for text in line] for line in self.lines)
        rule = ["---" if index < self.text_columns else "--:" for index in range(len(names))]
        return f"## {self.heading}\n\n" + "\n".join(
            f"| {' | '.join(line)} |" for line in [names, rule, *body]
        )


@dataclass(frozen=True)
class Plot:
    file_name: str
    caption: str
    draw: Callable[[Path], None]


Part = Table | Plot | str
"""A string is Markdown, and is not shown on the terminal."""


def entry(cell: Cell, estimate: Estimate | None, digits: int | None = None) -> str:
    text = "FAILED" if cell.failed else estimate.format(digits) if estimate else ABSENT
    return text + (_BREACH if cell.breaks_contract else "") + (_SHORT if cell.too_short else "")


def mean_entry(rows: Sequence[Row], name: str, over: str, digits: int) -> str:
    mean, count = mean_ratio(rows, name, over)
    return ABSENT if mean is None else mean.format(digits) + (f" of {count}" if count < len(rows) else "")


def mebibytes(count: float | None) -> str:
    return ABSENT if count is None else f"{count / 2**20:,.1f}"


def _title(work: Work) -> str:
    return f"{work.group}, {count_threads(work.threads)}{work.length}" if work.group else work.label


def _goal_columns(figure: figures.Figure) -> list[str]:
    goal, time, worst = figure.cell.goal, figure.time(), figure.worst()
    if not goal:
        return [ABSENT, ABSENT]
    wanted = f"{goal.times:.3g}" + (f", worst {goal.worst:g}" if goal.worst else "")
    if not (time and worst):
        failed = any(row[name].failed for row in figure.rows for name in (figure.name, figure.peer))
        return [wanted, "FAILED" if failed else "too short" if figure.cell.too_short else "not measured"]
    verdict = time.verdict(goal.times)
    return [wanted, verdict + (f"; worst {worst[0].verdict(goal.worst)}" if goal.worst else "")]


def figure_table(heading: str, results: Results, with_goals: bool = False) -> Table:
    """Each figure has its cost in CPU time and memory, and the loss that it risked."""
    words = ["Work", "Configuration", "Peer", *["Goal", "Verdict"] * with_goals, "A kill would have lost"]
    lines = [[*words, "Programs", "Wall time", "Worst", "CPU time", "Memory"]]
    for rows in figures.groups(results.rows()):
        for figure in figures.of_group(rows):
            work, worst = figure.cell.work, figure.worst()
            cells = [row[figure.name] for row in figure.counted or rows]
            time, cpu = (each.format(None) if each else ABSENT for each in (figure.time(), figure.cpu_time()))
            line = [_title(work), figure.name, figure.peer, *_goal_columns(figure) * with_goals]
            count = f"{len(figure.counted)} of {len(rows)}" if work.group else ABSENT
            slowest = f"{worst[0].value:.2f} ({worst[1]})" if worst and work.group else ABSENT
            lines.append([*line, figures.loss(cells), count, time, slowest, cpu, figure.memory() or ABSENT])
    return Table(heading, lines, len(words))


def _change(ratio: Estimate | None) -> str:
    if ratio is None or ratio.interval is None:
        return ABSENT
    low, high = ratio.interval
    return "SLOWER" if low > 1 else "faster" if high < 1 else "within noise"


def _against_baseline(results: Results) -> Table:
    lines = [["Configuration", "Work", "Change", "Ratio"]]
    for name in dict.fromkeys(cell.configuration for cell in results.cells):
        old = name + OF_BASELINE
        rows = [row for row in results.rows() if old in row]
        for row in rows:
            work, ratio = first(row).work, row[name].over(row[old])
            label = f"{work.suite}/{work.label} ×{work.threads}{work.length}" if work.suite else work.label
            lines.append([name, label, _change(ratio), entry(row[name], ratio, 3)])
        if len(rows) > 1:
            change = _change(mean_ratio(rows, name, old)[0])
            lines.append([name, "geometric mean", change, mean_entry(rows, name, old, 3)])
    return Table("Time with this build over time with the baseline", lines, 3)


def _common_parts(results: Results) -> Iterator[Part]:
    settings: dict[tuple[str, str, str], dict[str, None]] = {}
    for cell in results.cells:
        # A configuration's settings may vary from row to row.
        seen = settings.setdefault((cell.configuration, cell.durability, cell.store), {})
        seen |= dict.fromkeys(f"`{name}={value}`" for name, value in cell.settings.items())
    lines = [(*described, " ".join(seen)) for described, seen in settings.items()]
    yield Table("Configurations", [("Configuration", "Durability", "Store", "Settings"), *lines], 4, 3)
    yield _against_baseline(results)
    messages = [(cell.label, f"`{message}`") for cell in results.cells for message in cell.messages]
    yield Table("Messages from the library", [("Run", "Message"), *messages], 2, 0)
    placements = dict.fromkeys(("Placement", cell.placement) for cell in results.cells)
    yield Table("Conditions", [("What", "Value"), *results.conditions.items(), *placements], 2, 0)


def _precision_notes(results: Results, percent: float) -> Iterator[str]:
    wide = [each for rows in figures.groups(results.rows()) for each in figures.wider_than(percent, rows)]
    for figure, time in wide:
        rounds = min(len(row[figure.name].samples) for row in figure.counted)
        reached = f"±{time.margin:.1%} after {rounds} rounds" if time.interval else "from one round"
        title = f"{_title(figure.cell.work)}, {figure.name} over {figure.peer}"
        yield f"NOT WITHIN {percent:g}%: {title} is {reached}."
    yield "Allow more --minutes, or use an idle machine." if wide else f"Each figure is within {percent:g}%."


def _notes(results: Results) -> Iterator[str]:
    """What the checks found, a sentence to a line."""
    problems = [cell for cell in results.cells if cell.problem]
    for cell in problems:
        yield f"{'FAILED' if cell.failed else _BREACH} {cell.label}: {cell.problem}"
    if not any(cell.failed for cell in problems):
        yield f"Every {'other ' if problems else ''}run's result passed its check."
    if any(cell.breaks_contract for cell in results.cells):
        yield (
            f"{_BREACH} This program uses compare-and-swap on the heap, which breaks the contract of private "
            "pages. What goes wrong there is reported, but is not a failure."
        )
    if short := [cell.label for cell in results.cells if cell.too_short]:
        yield (
            f"{_SHORT} These ran too briefly for periodic commits, and are left out of means and goals; give "
            f"them larger inputs: {'; '.join(short)}."
        )
    if results.precision:
        yield from _precision_notes(results, results.precision)
    if not results.complete:
        yield "The measurement was interrupted or ran out of --minutes, so some rows or rounds are missing."
    if results.conditions["Size"] == "small":
        yield "The small size checks results. Its times mean little."


def write(results: Results, parts: Iterable[Part], method: str, directory: Path, no_plots: bool) -> str:
    """Returns the summary."""
    directory.mkdir(parents=True, exist_ok=True)
    notes = list(_notes(results))
    summary = []
    document = [
        f"# {results.title}",
        f"`{results.invocation}`",
        "Figures are geometric means of interleaved repetitions, with 95% intervals in brackets if there was "
        "more than one. A ratio pairs the runs of one round.",
        "\n".join(f"- {note}" for note in notes),
    ]
    if not no_plots and not plots.available():
        document.append(f"{plots.HOW_TO_GET_PLOTS} Then `bench/run --report results.json` adds them here.")
    for part in (*parts, *_common_parts(results), "## Method", method.strip()):
        match part:
            case str():
                document.append(part)
            case Table() if len(part.lines) > 1:
                document.append(part.markdown())
                if part.terminal_columns != 0:
                    summary.append(part.plain())
            case Plot() if not no_plots and plots.available():
                part.draw(directory / part.file_name)
                document.append(f"![{part.caption}]({part.file_name})")
    path = directory / "report.md"
    path.write_text("\n\n".join(document) + "\n", encoding="utf-8")
    return "\n\n".join([*summary, "\n".join([*notes, f"Report: {path}"])])
