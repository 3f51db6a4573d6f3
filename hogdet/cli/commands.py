"""The installed commands."""

import importlib
from typing import Any

from hogdet.cli.interrupts import importing, interruptible


def detect() -> Any:
    return _run("detect")


def train() -> Any:
    return _run("train")


def evaluate() -> Any:
    return _run("evaluate")


def _run(name: str) -> Any:
    with importing():
        module = importlib.import_module(f"hogdet.cli.{name}")
    with interruptible():
        return module.main()
