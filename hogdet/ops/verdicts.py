"""Which Triton kernels have been seen to work on a card. Each is tried on its first use, and the verdict is kept."""

import functools
import hashlib
import json
import logging
import threading
import warnings
from contextlib import ExitStack, suppress
from pathlib import Path

import filelock
import torch

from hogdet.ops.trials import Trials, Unavailable
from hogdet.runtime.caches import cache_folder
from hogdet.storage import write_whole

log = logging.getLogger(__name__)

PACKAGE = Path(__file__).parents[1]
DRIVER = Path("/proc/driver/nvidia/version")
WAIT_SECONDS = 600  # for another process that is trying the same op


class Verdicts:
    """The verdicts for the `card` behind a `device`. Ops are named `module.function`.

    Attributes:
        folder: Holds a file for each op, and is shared by all processes with this card and software.
    """

    def __init__(self, device: str, card: str) -> None:
        root = cache_folder()
        self.folder = root / "verdicts" / _fingerprint(card) if root else None
        self._card = card
        self._trials: Trials | None = Trials(device)  # None once a trial could not be held
        self._lock = threading.Lock()
        self._passed: dict[str, bool] = {}
        self._announced = False
        self._earlier = [_recall(path) for path in self.folder.glob("*.json")] if self.folder else []

    def passes(self, op: str) -> bool:
        """Whether the op's kernel may run, which takes a trial if that is not known."""
        with self._lock:
            if op not in self._passed:
                self._passed[op] = self._judge(op)
            return self._passed[op]

    def all_pass(self) -> bool | None:
        """Whether every op with a verdict so far runs its kernel, or None if none has a verdict."""
        known = [*self._passed.values(), *(not fault for fault in self._earlier if fault is not None)]
        return all(known) if known else None

    def _judge(self, op: str) -> bool:
        path = self.folder / f"{op}.json" if self.folder else None
        fault = _recall(path)
        if fault is None:
            fault = self._try_once(op, path)
        if fault:
            again = f" To check it again, delete {path}" if path else ""
            warnings.warn(
                f"the Triton kernel of {op} failed its check on {self._card} ({fault}), "
                f"so its slower definition runs in its place.{again}",
                RuntimeWarning,
                stacklevel=1,
            )
        return fault == ""

    def _try_once(self, op: str, path: Path | None) -> str | None:
        """Hold the op's trial, unless another process is doing so. The lock only saves work."""
        if self._trials is None:
            return None
        if not self._announced:
            log.warning("hogdet is checking each kernel on %s as it is first used; this is done once", self._card)
            self._announced = True
        with ExitStack() as stack:
            if path:
                with suppress(OSError, NotImplementedError):
                    stack.enter_context(filelock.FileLock(path.with_suffix(".lock"), timeout=WAIT_SECONDS))
            if (fault := _recall(path)) is not None:
                return fault
            log.info("checking the kernel of %s", op)
            torch.cuda.empty_cache()  # the child needs room on the card
            try:
                fault = self._trials.fault(op)
            except Unavailable as reason:
                self._trials = None
                warnings.warn(
                    f"the kernels cannot be checked on {self._card} now ({reason}), so in this process {op} and other "
                    "unchecked ops run their slower definitions. `python -m hogdet.selftest` checks them all",
                    RuntimeWarning,
                    stacklevel=1,
                )
                return None
            if path:
                with suppress(OSError):
                    write_whole(path, json.dumps({"card": self._card, "fault": fault}).encode())
            return fault


def _recall(path: Path | None) -> str | None:
    """The fault in a verdict's file: "" for a pass, and None if there is no sound file."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        return str(json.loads(path.read_bytes())["fault"]) if path else None
    return None


def _fingerprint(card: str) -> str:
    """A digest of all that a verdict rests on: the card, the libraries, and the kernels, definitions and cases."""
    import triton

    driver = DRIVER.read_bytes() if DRIVER.exists() else b""
    sources = sorted(path for folder in ("ops", "ops/cuda", "selftest") for path in (PACKAGE / folder).glob("*.py"))
    versions = str(torch.__version__), triton.__version__, torch.version.cuda, driver
    return hashlib.sha256(repr((card, versions, *map(Path.read_bytes, sources))).encode()).hexdigest()[:16]


@functools.cache
def for_gpu(index: int) -> Verdicts:
    """This process's one set of verdicts for a CUDA device."""
    card = torch.cuda.get_device_properties(index)
    return Verdicts(f"cuda:{index}", f"{card.name} (sm_{card.major}{card.minor})")
