"""The targets that torch Datasets give, as boxes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hogdet.data.formats.coco import coco_box
from hogdet.data.formats.entries import UNNAMED, Box, Entry
from hogdet.data.formats.text import declared_size, flag, number
from hogdet.data.formats.voc import CORNERS
from hogdet.errors import HogdetError


def read_target(target: Any, names: Mapping[int, str], where: str) -> Entry:
    """`names` holds the class of each integer label. If it is empty, labels are named by their digits."""
    if isinstance(target, Tensor):
        target = {"boxes": target}
    if isinstance(target, Mapping) and "boxes" in target:
        return _tensors(target, names, where)
    if isinstance(target, Mapping) and "annotation" in target:
        return _voc(target["annotation"], where)
    if isinstance(target, list | tuple) and all(isinstance(item, Mapping) for item in target):
        boxes = [coco_box(item, _name(item.get("category_id"), names, where), where) for item in target]
        return Entry(Path(where), boxes)
    if isinstance(target, Mapping) and target.keys() <= {"image_id"}:  # torchvision's empty COCO image
        return Entry(Path(where))
    raise HogdetError(f"{where}: the target must be a dict with 'boxes', or VOCDetection's or CocoDetection's.")


def _voc(annotation: Mapping[str, Any], where: str) -> Entry:
    boxes = []
    for item in annotation.get("object", []):
        x0, y0, x1, y1 = (number(item.get("bndbox", {}).get(tag), f"{where}, {tag}") for tag in CORNERS)
        boxes.append(Box(item.get("name", ""), x0, y0, x1, y1, flag(item.get("difficult"), where)))
    size = annotation.get("size", {})
    return Entry(Path(where), boxes, declared_size(size.get("height"), size.get("width")), first_pixel=1)


def _tensors(target: Mapping[str, Any], names: Mapping[int, str], where: str) -> Entry:
    corners = _xyxy(target["boxes"], where).tolist()

    def column(key: str) -> list[Any]:
        values: Any = target.get(key)
        values = values.tolist() if hasattr(values, "tolist") else values
        if not isinstance(values, list | tuple):
            return [values] * len(corners)
        if len(values) != len(corners):
            raise HogdetError(f"{where}: {len(corners)} boxes but {len(values)} values in {key!r}.")
        return list(values)

    rows = zip(corners, column("labels"), column("difficult"), column("iscrowd"), strict=True)
    boxes = [
        Box(_name(label, names, where), x0, y0, x1, y1, bool(difficult), bool(crowd))
        for (x0, y0, x1, y1), label, difficult, crowd in rows
    ]
    size = getattr(target["boxes"], "canvas_size", None)
    return Entry(Path(where), boxes, size and (size[0], size[1]))


def _xyxy(boxes: Any, where: str) -> Tensor:
    try:
        values = torch.as_tensor(boxes).detach().as_subclass(Tensor).float()
    except (RuntimeError, TypeError, ValueError):
        raise HogdetError(f"{where}: boxes must be an [N, 4] tensor of numbers.") from None
    if values.numel() == 0:
        return values.reshape(0, 4)
    if hasattr(boxes, "canvas_size"):
        values = _from_tv_format(values, boxes.format.name.lower())
    if values.ndim > 2 or values.shape[-1:] != (4,) or not values.isfinite().all():
        raise HogdetError(f"{where}: boxes must be [N, 4] and finite; these are {list(values.shape)}.")
    return values.reshape(-1, 4)


def _from_tv_format(values: Tensor, format: str) -> Tensor:
    """Rotated boxes become the upright boxes around them."""
    from torchvision.ops import box_convert

    if values.shape[1] == 4:
        return box_convert(values, format, "xyxy")
    points = box_convert(values, format, "xyxyxyxy").view(-1, 4, 2)
    return torch.cat([points.amin(1), points.amax(1)], 1)


def _name(label: Any, names: Mapping[int, str], where: str) -> str:
    if label is None:
        return next(iter(names.values())) if len(names) == 1 else UNNAMED
    if isinstance(label, str):
        return label
    index = int(number(label.item() if hasattr(label, "item") else label, f"{where}, label"))
    if names and index not in names:
        raise HogdetError(
            f"{where}: label {index} is not among the {len(names)} classes. "
            "Labels index classes from 0, so list a background class first if they start at 1."
        )
    return names.get(index, str(index))
