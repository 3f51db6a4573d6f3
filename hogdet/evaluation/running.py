"""Running a detector over a split."""

from tqdm import tqdm

from hogdet.data.loading import Loader
from hogdet.data.sample import Sample
from hogdet.models import Detector
from hogdet.models.postprocess import Detections


def detect(model: Detector, samples: list[Sample], progress: bool = True) -> list[Detections]:
    """All detections down to the evaluation floor, for each sample, on the host."""
    found: list[Detections] = []
    with tqdm(
        total=len(samples), desc="detecting", unit="image", leave=False, disable=None if progress else True
    ) as bar:
        for _, images in Loader(model.device).batches(samples, model.max_scale):
            found += [{name: field.cpu() for name, field in one.items()} for one in model.detect_all(images)]
            bar.update(len(images))
    return found
