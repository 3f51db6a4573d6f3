"""Apple's Create ML JSON, which gives each box's centre and size in pixels."""

from pathlib import Path

from hogdet.data.formats.documents import DocumentFormat
from hogdet.data.formats.entries import Entry
from hogdet.data.formats.shapes import centred
from hogdet.data.formats.text import first, is_prediction, numbers, read_json, record, records


class CreateMl(DocumentFormat):
    suffixes = (".json",)

    @staticmethod
    def looks_right(data: bytes) -> object:
        named = b'"image"' in data or b'"imagefilename"' in data.lower()
        empty = b'"annotations":[]' in b"".join(data[:4096].split()) and b'"data"' not in data
        return data.startswith(b"[") and named and (b'"coordinates"' in data or empty)

    def parse(self, file: Path) -> list[Entry]:
        entries = []
        for index, image in enumerate(records(read_json(file), str(file))):
            where = f"{file}, [{index}]"
            entry = Entry(written=str(first(image, "image", "imagefilename", "imageFilename") or ""), where=where)
            with entry.parsing():
                for item in records(first(image, "annotations", "annotation"), where):
                    values = numbers(record(item.get("coordinates"), where), "x y width height", where)
                    box = centred("" if item.get("label") is None else str(item["label"]), *values)
                    entry.boxes.append(box._replace(predicted=is_prediction(item.get("confidence"))))
            entries.append(entry)
        return entries
