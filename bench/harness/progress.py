"""Progress on standard error: one changing line on a terminal, and a line for each step in a log."""

import shutil
import sys
import time

_CLEAR_LINE = "\r\x1b[K"


class Progress:
    def __init__(self, total: int) -> None:
        self._total = total
        self._done = 0
        self._start = time.monotonic()
        self._on_terminal = sys.stderr.isatty()

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        self._clear()

    def expect(self, more: int) -> None:
        self._total += more

    def step(self, label: str) -> None:
        """Announces the step that is about to start."""
        self._done += 1
        minutes, seconds = divmod(int(time.monotonic() - self._start), 60)
        line = f"[{self._done}/{self._total} {minutes}:{seconds:02}] {label}"
        if self._on_terminal:
            self._write(_CLEAR_LINE + line[: shutil.get_terminal_size().columns - 1])
        else:
            self._write(line + "\n")

    def note(self, text: str) -> None:
        """Prints a line that stays."""
        self._clear()
        self._write(text + "\n")

    def _clear(self) -> None:
        if self._on_terminal:
            self._write(_CLEAR_LINE)

    @staticmethod
    def _write(text: str) -> None:
        print(text, end="", file=sys.stderr, flush=True)
