"""Model files: safetensors with a JSON description. Loading runs nothing from the file."""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from hogdet.errors import HogdetError
from hogdet.features import from_spec
from hogdet.models.checks import check
from hogdet.models.components import Component, Parts, Regressor, Screen
from hogdet.models.detector import Detector
from hogdet.models.rescorers import Rescorer
from hogdet.models.templates import Category

VERSION = 1
PRETRAINED = Path(__file__).with_name("pretrained")
_ATTACHMENTS = {"parts": Parts, "screen": Screen, "rescorer": Rescorer, "regressor": Regressor}


def describe(model: Detector) -> dict[str, Any]:
    """Everything about a model but its tensors."""
    return {
        "version": VERSION,
        "features": model.features.spec(),
        "part_features": model.part_features.spec(),
        "categories": [asdict(category) for category in model.categories],
        "components": [{"label": c.label, "box": c.box, "symmetry": c.symmetry} for c in model.components],
        "interval": model.interval,
        "score_thresh": model.score_thresh,
        "detections_per_img": model.detections_per_img,
        "info": model.info,
    }


def build(description: dict[str, Any], tensors: dict[str, Tensor]) -> Detector:
    """The inverse of `describe` and `state_dict`."""
    groups: dict[str, dict[str, Any]] = {}
    for key, tensor in tensors.items():
        module, _, name = key.rpartition(".")
        groups.setdefault(module, {})[name] = tensor.float() if tensor.is_floating_point() else tensor
    components = []
    for index, arguments in enumerate(description["components"]):
        components.append(Component(**arguments, **groups.pop(f"components.{index}")))
        for name, kind in _ATTACHMENTS.items():
            if found := groups.pop(f"components.{index}.{name}", None):
                setattr(components[-1], name, kind(**found))
    if groups:
        raise ValueError(f"it has unknown tensors in {min(groups)!r}")
    features = from_spec(description["features"])
    model = Detector(
        features,
        [Category(**category) for category in description["categories"]],
        components,
        features
        if description["part_features"] == description["features"]
        else from_spec(description["part_features"]),
        description["interval"],
    )
    for name in ("score_thresh", "detections_per_img", "info"):
        setattr(model, name, description[name])
    check(model)
    return model.eval()


def write_safetensors(path: Path, tensors: dict[str, Tensor], key: str, description: dict[str, Any]) -> None:
    """Write the whole file or, if that fails, leave what was there."""
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    data = safetensors.torch.save(tensors, {key: json.dumps(description)})
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_safetensors(path: Path, key: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata() or {}
        if key not in metadata:
            raise ValueError("it holds something else")
        return json.loads(metadata[key]), {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118


def save(model: Detector, path: str | os.PathLike[str], half: bool = False) -> None:
    """Write a model file. With `half`, filters are stored in half precision."""
    try:
        check(model)
    except ValueError as error:
        raise HogdetError(f"cannot save this model: {error}") from None
    tensors = {
        k: t.half() if half and t.ndim > 2 and t.is_floating_point() else t for k, t in model.state_dict().items()
    }
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_safetensors(Path(path), tensors, "hogdet", describe(model))


def load(source: str | os.PathLike[str]) -> Detector:
    """Open a bundled model by name, a hogdet model file, or a voc-release5 `.mat` star model."""
    bundled = {file.stem: file for file in sorted(PRETRAINED.glob("*.safetensors"))}
    path = bundled.get(source, Path(source)) if isinstance(source, str) else Path(source)
    if not path.is_file():
        raise HogdetError(f"no model file {path}; the bundled models are {', '.join(bundled)}")
    with explained(path):
        if path.suffix.lower() == ".mat":
            from hogdet.models.release5 import read_release5  # SciPy is slow to import

            return read_release5(path)
        description, tensors = read_safetensors(path, "hogdet")
        if description["version"] > VERSION:
            raise ValueError(f"it has format {description['version']}, from a newer hogdet; please upgrade")
        return build(description, tensors)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn whatever a damaged or foreign file causes into a `HogdetError` that names it."""
    try:
        yield
    except (safetensors.SafetensorError, OSError) as error:
        raise HogdetError(f"cannot load {path}: it is cut short, or not a model file ({error})") from None
    except ValueError as error:
        raise HogdetError(f"cannot load {path}: {error}") from None
    except (ArithmeticError, AttributeError, LookupError, MemoryError, RuntimeError, TypeError, zlib.error) as error:
        raise HogdetError(f"cannot load {path}: its contents are not a model's ({error!r})") from None
