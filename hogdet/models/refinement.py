"""What is done only for the few windows that score well: rescoring, and box regression."""

import math
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from hogdet.models.postprocess import Candidates
from hogdet.models.scan import Scan, Windows
from hogdet.models.vectors import fold, part_shifts, vectors

RESCORED_AT_ONCE = 512


def rescore(scan: Scan, windows: Windows, floor: float) -> Windows:
    """Replace the margins above `floor` by those of the component's second stage, if it has one."""
    component = windows.component
    if component.rescorer is None or not len(windows):
        return windows
    scores, survivors = windows.scores.clone(), (windows.scores > floor).nonzero()[:, 0]
    for some in survivors.split(RESCORED_AT_ONCE) if len(survivors) else ():
        scores[some] = component.rescorer(*fold(scan.model, component, *vectors(scan, [windows[some]])[0]))
    return replace(windows, scores=scores)


def mirror_shifts(shifts: Tensor, mirrored: bool) -> Tensor:
    """Shifts of `[N, 4]` box sides, as seen in a mirror if `mirrored`."""
    return shifts[:, [2, 1, 0, 3]] * shifts.new_tensor([-1, 1, -1, 1]) if mirrored else shifts


def box_units(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).repeat(1, 2)


def gather(scan: Scan, windows: list[Windows], part_count: int) -> Candidates:
    """Put windows in one table, in the order given, with refined boxes and `part_count` part boxes each."""
    tables = []
    for w, boxes in zip(windows, _refined_boxes(scan, windows), strict=True):
        parts = boxes.new_zeros(len(w), 0, 4)
        if part_count:
            parts = F.pad(scan.part_boxes(w), (0, 0, 0, part_count - w.component.part_count), value=math.nan)
        images = scan.image.index_select(0, w.grids)
        tables.append((images, torch.full_like(images, w.component.label), w.scores, boxes, parts))
    return Candidates(*(torch.cat(column).cpu() for column in zip(*tables, strict=True)))


def _refined_boxes(scan: Scan, windows: list[Windows]) -> list[Tensor]:
    """Boxes after regression and clipping."""
    if any(w.component.regressor is not None and w.component.regressor.filters is not None for w in windows):
        scan.plane(scan.model.coarse_features, windows)
    return [scan.clip(w, _regress(scan, w, scan.boxes(w))) for w in windows]


def _regress(scan: Scan, windows: Windows, boxes: Tensor) -> Tensor:
    regressor = windows.component.regressor
    if regressor is None:
        return boxes
    shifts = torch.addmm(regressor.bias.float(), part_shifts(windows), regressor.moves.float().T)
    if regressor.filters is not None:
        shifts += scan.responses(scan.model.coarse_features, regressor.filters, windows).T
    return boxes + mirror_shifts(shifts, windows.mirrored) * box_units(boxes)
