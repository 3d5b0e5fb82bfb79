"""Tables for the terminal and for Markdown. The first row is the heading."""

from collections.abc import Sequence

Rows = Sequence[Sequence[str]]


def plain(rows: Rows, text_columns: int = 1) -> str:
    """Columns after the first `text_columns` hold numbers, and are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def pad(index: int, cell: str) -> str:
        return cell.ljust(widths[index]) if index < text_columns else cell.rjust(widths[index])

    return "\n".join("  ".join(pad(*item) for item in enumerate(row)).rstrip() for row in rows)


def markdown(rows: Rows, text_columns: int = 1) -> str:
    heading, *body = rows
    rule = ["---" if index < text_columns else "--:" for index in range(len(heading))]

    def line(row: Sequence[str]) -> str:
        return "| " + " | ".join(cell.replace("|", "\\|").replace("\n", " ") for cell in row) + " |"

    return "\n".join([line(heading), "|" + "|".join(rule) + "|", *map(line, body)])
