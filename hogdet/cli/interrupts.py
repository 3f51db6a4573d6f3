"""Ending a command without a traceback on Ctrl-C. Nothing slow is imported here."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

INTERRUPTED = 130  # the shell's status for SIGINT


@contextmanager
def importing() -> Iterator[None]:
    """Ctrl-C ends the process at once. There is nothing to tidy yet, and torch's import does not survive exceptions."""
    is_handled = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if is_handled:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        yield
    finally:
        if is_handled:
            signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C unwinds the work, so that locks and unfinished files go, and ends the process in one line."""

    def on_unraisable(unraisable: Any) -> None:
        # It arrived in a callback from C, as while Numba compiles, where Python would print it and carry on.
        if unraisable.exc_type is KeyboardInterrupt:
            _last_words()
            signal.raise_signal(signal.SIGINT)
        earlier_hook(unraisable)

    earlier_hook, sys.unraisablehook = sys.unraisablehook, on_unraisable
    try:
        yield
    except KeyboardInterrupt:
        _last_words()
        raise SystemExit(INTERRUPTED) from None
    finally:
        sys.unraisablehook = earlier_hook


def _last_words() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a second Ctrl-C need not wait for threads to finish
    print("interrupted", file=sys.stderr, flush=True)
