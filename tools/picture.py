"""Draw the README's picture: detections in a generated scene, beside the weights of the bundled `person`."""

import io
from pathlib import Path

import torch.nn.functional as F
from PIL import Image

import hogdet
from hogdet import plotting
from hogdet.data import read_dataset

scenes = read_dataset("synthetic", num_classes=3, train_images=100)
model = hogdet.fit(scenes.train, cache_size=4000)
found = model([sample.image() for sample in scenes.test])
scene, best = max(zip(scenes.test, found, strict=True), key=lambda pair: pair[1]["scores"].clamp(max=3).sum())
image = F.interpolate(scene.image()[None], scale_factor=2, mode="bicubic", antialias=True)[0]
left = plotting.draw_detections(image, best | {"boxes": 2 * best["boxes"]}, model.classes)
plotting.plot_model(hogdet.load("person")).savefig(data := io.BytesIO(), dpi=120, bbox_inches="tight")
right = Image.open(data)
picture = Image.new("RGB", (left.width + right.width, max(left.height, right.height)), "white")
picture.paste(left, (0, (picture.height - left.height) // 2))
picture.paste(right, (left.width, 0))
picture.save(Path(__file__).parents[1] / "docs" / "picture.jpg", quality=85)
