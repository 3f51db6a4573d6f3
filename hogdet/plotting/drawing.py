"""Detections drawn onto their image, at its own size."""

from collections.abc import Mapping, Sequence

from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

from hogdet.features.images import as_bytes
from hogdet.plotting.figures import colour, shorten


def draw_detections(image: Tensor, found: Mapping[str, Tensor], classes: Sequence[str]) -> Image.Image:
    """A `[C, H, W]` image with each detection's box, class and score, and its parts if it has any."""
    picture = Image.fromarray(as_bytes(image).permute(1, 2, 0).cpu().numpy())
    pen = ImageDraw.Draw(picture)
    line = max(round(max(picture.size) / 350), 2)
    font = ImageFont.load_default(5 * line + 2)
    for row in reversed(range(len(found["boxes"]))):  # the best ends up on top
        box, label = found["boxes"][row].tolist(), int(found["labels"][row])
        for part in found["parts"][row] if "parts" in found else ():
            if part.isfinite().all():
                pen.rectangle(part.tolist(), outline="white", width=line // 2)
        pen.rectangle(box, outline=colour(label), width=line)
        text = " ".join([*shorten(classes[label]).split(), f"{found['scores'][row]:.1f}"])
        _, _, width, height = pen.textbbox((0, 0), text, font)
        x, y = max(min(box[0], picture.width - width - 2 * line), 0), max(box[1] - height - line, 0)
        pen.rectangle((x, y, x + width + 2 * line, y + height + line), fill=colour(label))
        pen.text((x + line, y), text, "white", font)
    return picture
