"""The process in which kernels are tried. `hogdet.ops.trials` starts it, and describes the exchange."""

import faulthandler
import json
import sys

import torch

from hogdet.ops.trials import FAILED, MARK, PASSED, STARTED, UNAVAILABLE
from hogdet.selftest import cases_of, make

IDLE_SECONDS = 20  # after which the card's memory is given back
GPU_SCALES = 1, 3
SHORTAGES = "out of memory", "alloc_failed", "can't allocate memory", "busy or unavailable", "c compiler"


def serve(device: str, patience: float) -> None:
    """Try each op that is named on standard input. Whatever goes wrong before `STARTED` blames no kernel."""
    torch.set_num_threads(1)
    if device != "cpu":
        from hogdet.ops.cuda.driver import start

        start(device)
    for line in sys.stdin:
        _reply(STARTED)
        _reply(*_trial(line.strip(), device, patience))
        faulthandler.dump_traceback_later(IDLE_SECONDS, exit=True)


def _trial(op: str, device: str, patience: float) -> tuple[str, str]:
    faulthandler.dump_traceback_later(patience, exit=True)
    names = cases_of(op)
    if not names:
        return FAILED, "it has no cases"
    for name in names:
        faulthandler.dump_traceback_later(patience, exit=True)
        try:
            for scale in (1,) if device == "cpu" else GPU_SCALES:
                make(name, scale).check(device)
        except Exception as error:
            text = " ".join(f"{type(error).__name__}: {error}".split())
            short = isinstance(error, MemoryError | OSError) or any(words in text.lower() for words in SHORTAGES)
            return UNAVAILABLE if short else FAILED, f"{name}: {text[:300]}"
    return PASSED, ""


def _reply(outcome: str, reason: str = "") -> None:
    print(MARK + json.dumps([outcome, reason]), flush=True)
