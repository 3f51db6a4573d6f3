"""Sending to TensorBoard the `scalars` that log records carry."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from hogdet.errors import HogdetError


class _Scalars(logging.Handler):
    """A scalar's step is the number of times that it has been logged before."""

    def __init__(self, writer: Any) -> None:
        super().__init__()
        self.writer = writer
        self.steps = Counter[str]()

    def emit(self, record: logging.LogRecord) -> None:
        for name, value in getattr(record, "scalars", {}).items():
            self.writer.add_scalar(name, value, self.steps[name])
            self.steps[name] += 1


@contextmanager
def to_tensorboard(folder: Path) -> Iterator[None]:
    if find_spec("tensorboard") is None:
        raise HogdetError("tensorboard=true needs TensorBoard; pip install tensorboard")
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(folder)) as writer:
        logging.getLogger("hogdet").addHandler(handler := _Scalars(writer))
        try:
            yield
        finally:
            logging.getLogger("hogdet").removeHandler(handler)
