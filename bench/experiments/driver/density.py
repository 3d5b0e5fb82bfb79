"""How the cost of a region follows the part of each page that it changes."""

from experiments.driver.model import Cell, Experiment, Row, Size
from experiments.driver.sides import NATIVE, PRIVATE, SHARED
from harness.plots import Axis


def plan(size: Size) -> Experiment:
    pages = size.pick(100, 1000)
    rows = []
    for percent in (5, 100) if size is Size.SMALL else (5, 10, 25, 50, 75, 100):
        arguments = {"threads": 4, "pages": pages, "percent": percent, "rounds": size.count(100)}
        cells = [Cell(side, "density", arguments) for side in (NATIVE, PRIVATE, SHARED)]
        rows.append(Row(f"{percent}%", cells, percent))
    title = f"4 threads change a part of each of {pages:,} pages"
    return Experiment(title, "ns a page", 1e9, rows, Axis("Part of each page that changes (%)"))
