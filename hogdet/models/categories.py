"""A class of objects, and the settings that are its own."""

import math
from dataclasses import dataclass

from hogdet.models.checks import MAX_SCALE, MIN_SCALE, require
from hogdet.ops.suppression import MEASURES


@dataclass
class Category:
    """A class's name, scale range, suppression rule and calibration.

    Attributes:
        max_scale: The largest magnification at which it is sought. Above 1 finds smaller objects, at a cost
            that grows with the square.
        measure: What suppression divides an intersection by: the weaker box's `own` area, the `kept` box's
            area, or their union (`iou`).
        overlap: The weaker box goes when that ratio is above this.
        averaging: Each kept box becomes the mean of its near twins, weighted by `exp(averaging * margin)`.
            `None` leaves boxes as they are.
        demotion: A suppressed box that may be another object, such as one behind the kept one, stays with this
            much less margin. `None` drops it.
        gain, offset: A detection's score is `gain * margin + offset`, where the margin is the model's raw output.
    """

    name: str
    max_scale: float = 1.0
    measure: str = "own"
    overlap: float = 0.5
    averaging: float | None = 2.0
    demotion: float | None = 0.75
    gain: float = 1.0
    offset: float = 0.0

    def first_step(self, interval: float) -> int:
        return -math.ceil(math.log2(self.max_scale) * interval - 1e-6)

    def check(self) -> None:
        require(isinstance(self.name, str), "class name")
        require(MIN_SCALE <= self.max_scale <= MAX_SCALE, "max_scale")
        require(self.measure in MEASURES and 0 <= self.overlap <= 1, "suppression rule")
        require(self.averaging is None or 0 <= self.averaging < math.inf, "box averaging")
        require(self.demotion is None or 0 <= self.demotion < math.inf, "demotion")
        require(0 < self.gain < math.inf and math.isfinite(self.offset), "calibration")
