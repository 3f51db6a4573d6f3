"""What Hydra calls around a sweep."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any

import filelock
import yaml
from hydra.experimental.callback import Callback
from hydra.types import RunMode
from omegaconf import DictConfig

from hogdet.cli.overrides import note_swept
from hogdet.cli.results import objective
from hogdet.storage import write_whole

_FORMULA = re.compile(r"[\t\r]|\s*[=@]|\s*[+-](?![\d.]+(e[+-]?\d+)?$)")  # what a spreadsheet would evaluate


class Sweep(Callback):
    """Writes summary.csv after every job, so that a sweep which fails or is stopped leaves one too."""

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        note_swept(config)
        asked = any("hydra.sweeper.direction" in text for text in config.hydra.overrides.hydra)
        if "direction" in config.hydra.sweeper and not asked:
            config.hydra.sweeper.direction = "maximize"  # sweepers minimise by default, and a job's result is an AP

    def on_job_end(self, config: DictConfig, job_return: Any, **_: Any) -> None:
        if config.hydra.mode == RunMode.MULTIRUN:
            summarise(Path(config.hydra.runtime.cwd, config.hydra.sweep.dir))

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        folder = Path(config.hydra.sweep.dir)
        table = summarise(folder)
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        for row in table:
            print("  ".join(text.rjust(width) for text, width in zip(row, widths, strict=True)))
        print(f"this table is in {folder / 'summary.csv'}")


def summarise(folder: Path) -> list[list[str]]:
    """A header, and a row for each job in a sweep's folder, with the overrides that are not the same in all."""
    with filelock.FileLock(folder / ".summary.lock"):
        jobs = [file.parents[1] for file in folder.glob("**/.hydra/overrides.yaml")]
        jobs.sort(key=lambda job: (len(str(job)), job))
        overrides = [_overrides(job) for job in jobs]
        keys = list(dict.fromkeys(key for some in overrides for key in some))
        keys = [key for key in keys if len(jobs) == 1 or len({some.get(key) for some in overrides}) > 1]
        table = [["job", *keys, "val_ap11", "test_ap11", "train_seconds", "detect_seconds"]]
        for job, some in zip(jobs, overrides, strict=True):
            table.append([job.relative_to(folder).as_posix(), *(some.get(key, "") for key in keys), *_figures(job)])
        file = io.StringIO()
        csv.writer(file).writerows([f"'{text}" if _FORMULA.match(text) else text for text in row] for row in table)
        write_whole(folder / "summary.csv", file.getvalue().encode(errors="backslashreplace"))
    return table


def _overrides(job: Path) -> dict[str, str]:
    texts = yaml.safe_load((job / ".hydra" / "overrides.yaml").read_text(encoding="utf-8")) or []
    return {key.lstrip("+"): value for key, _, value in (text.partition("=") for text in texts)}


def _figures(job: Path) -> list[str]:
    """They are blank for a job that has not finished."""
    path = job / "metrics.json"
    metrics = json.loads(path.read_text()) if path.exists() else {}
    scored = metrics.get("test") or metrics.get("val") or {}
    figures = (
        objective(metrics),
        metrics.get("test", {}).get("ap11"),
        metrics.get("train_seconds"),
        scored.get("detect_seconds"),
    )
    return ["" if figure is None else f"{figure:.2f}" for figure in figures]
