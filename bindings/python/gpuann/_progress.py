"""The progress bar of progress=True."""

import sys
import time

_WIDTH = 30
_REDRAW_SECONDS = 0.1


class ProgressBar:
    """One line of standard error, which terminals and notebooks both redraw."""

    def __init__(self) -> None:
        self._drawn_at = -_REDRAW_SECONDS
        self._length = 0

    def __call__(self, task: str, done: int, total: int) -> None:
        now = time.monotonic()
        if total <= 0 or (now - self._drawn_at < _REDRAW_SECONDS and done < total):
            return
        share = min(done / total, 1)
        line = f"[{'#' * int(share * _WIDTH):{_WIDTH}}] {share:4.0%} {task}"
        print(f"\r{line:{self._length}}", end="", file=sys.stderr, flush=True)
        self._drawn_at, self._length = now, len(line)

    def close(self) -> None:
        if self._length:
            print(file=sys.stderr)
