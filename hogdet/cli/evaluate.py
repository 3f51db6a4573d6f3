"""`hogdet-eval`, which is `python eval.py`."""

import hydra
from omegaconf import DictConfig

from hogdet.cli import jobs, results
from hogdet.cli.config import register
from hogdet.errors import HogdetError
from hogdet.learning import Settings
from hogdet.models import Detector, load

register()


def run(config: DictConfig) -> None:
    """Score a model on a dataset's validation and test splits."""
    with jobs.job(config) as (device, folder):
        model = load(config.checkpoint).to(device)
        if isinstance(model, Detector):
            model.cascade = config.cascade
        if not config.verifier:
            model.verifier = None
        if config.max_scale is not None:
            Settings(max_scale=config.max_scale).check()
            model.max_scale = config.max_scale
        # The model's own seed holds out the same images as its training did.
        seed = model.info.get("seed", 0) if config.seed is None else config.seed
        splits = jobs.read_splits(config, train=config.dataset.train or False, seed=seed)
        if not (splits.val or splits.test):
            raise HogdetError(f"{splits.name} has no validation or test split; name one with dataset.test=")
        results.evaluate(model, splits, config, folder, checkpoint=config.checkpoint)


@hydra.main(config_path="pkg://hogdet.conf", config_name="eval", version_base="1.3")
def main(config: DictConfig) -> None:
    run(config)
