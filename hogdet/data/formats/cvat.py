"""CVAT's own XML, for images and for video."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from hogdet.data.formats.documents import DocumentFormat
from hogdet.data.formats.entries import Box, Entry
from hogdet.data.formats.shapes import NOT_BOXES, ellipse, polygon, rectangle
from hogdet.data.formats.text import declared_size, flag, number, numbers, read_xml
from hogdet.errors import HogdetError

_LINES = "points", "polyline", "skeleton"


class Cvat(DocumentFormat):
    suffixes = (".xml",)

    @staticmethod
    def looks_right(data: bytes) -> object:
        return re.search(rb"<annotations[\s>]", data[:4096]) and re.search(rb"<(image|track)\s", data)

    def parse(self, file: Path) -> list[Entry]:
        document = read_xml(file)
        if document.tag != "annotations":
            raise HogdetError(f"{file}: holds <{document.tag}>, not CVAT's <annotations>. Check the format.")
        entries = []
        for index, image in enumerate(document.iterfind("image"), 1):
            size = declared_size(image.get("height"), image.get("width"))
            entry = Entry(declared_size=size, written=image.get("name", ""), where=f"{file}, image {index}")
            entry.subset = image.get("subset", "").removeprefix("default")
            for shape in image:
                self._add(entry, shape, shape.get("label", ""), file)
            entries.append(entry)
        return entries + self._frames(document, file)

    def _frames(self, document: Element, file: Path) -> list[Entry]:
        """A track has a shape for each frame, which is marked `outside` once the object has gone."""
        size = declared_size(*(document.findtext(f"meta//original_size/{side}") for side in ("height", "width")))
        frames: dict[tuple[str, int], Entry] = {}
        for track in document.iterfind("track"):
            where, subset = f"{file}, track {track.get('id')}", track.get("subset", "").removeprefix("default")
            for shape in track:
                frame = int(number(shape.get("frame"), where))
                if (subset, frame) not in frames:
                    name = f"{subset}/frame_{frame:06}".lstrip("/")
                    clip = f"{file}/{track.get('task_id')}"
                    frames[subset, frame] = Entry(
                        declared_size=size, written=name, where=where, subset=subset, clip=clip
                    )
                if not flag(shape.get("outside"), where):
                    self._add(frames[subset, frame], shape, track.get("label", ""), file)
        return [frames[key] for key in sorted(frames)]

    def _add(self, entry: Entry, shape: Element, label: str, file: Path) -> None:
        if shape.tag in _LINES:
            self.notes.count(NOT_BOXES, file)
        elif shape.tag != "tag":
            with entry.parsing():
                attributes = {one.get("name"): one.text for one in shape.iterfind("attribute")}
                difficult = flag(attributes.get("difficult"), entry.where)
                entry.boxes.append(_box(shape, label, entry.where)._replace(difficult=difficult))


def _box(shape: Element, label: str, where: str) -> Box:
    angle = number(shape.get("rotation") or 0, where)
    match shape.tag:
        case "box":
            x0, y0, x1, y1 = numbers(shape.attrib, "xtl ytl xbr ybr", where)
            return rectangle(label, x0, y0, x1 - x0, y1 - y0, angle)
        case "ellipse":
            x, y, radius_x, radius_y = numbers(shape.attrib, "cx cy rx ry", where)
            return ellipse(label, x, y, radius_x, radius_y, angle)
        case "mask":
            return rectangle(label, *numbers(shape.attrib, "left top width height", where))
        case "polygon":
            return polygon(
                label, [number(one, where) for one in re.findall(r"[^,;\s]+", shape.get("points", ""))], where
            )
        case "cuboid":
            keys = [f"{axis}{corner}{face}" for face in "12" for corner in ("tl", "bl", "tr", "br") for axis in "xy"]
            return polygon(label, numbers(shape.attrib, " ".join(keys), where), where)
    raise HogdetError(f"{where}: cannot put a box around a <{shape.tag}>.")
