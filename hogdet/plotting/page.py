"""A web page in one file."""

import base64
import html
import io
from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from hogdet.storage import write_whole

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 1200px; margin: 2em auto; padding: 0 1em }
h1, td, p { overflow-wrap: anywhere }
h2 { border-bottom: 1px solid #ddd; margin-top: 2em }
table { border-collapse: collapse; margin: 1em 0; font-variant-numeric: tabular-nums }
th, td { padding: 0.25em 0.9em; border-bottom: 1px solid #e5e5e5; text-align: right }
th:first-child, td:first-child { text-align: left }
figure { display: inline-block; margin: 1em 1em 1em 0; max-width: 100%; vertical-align: top }
figcaption { color: #666; font-size: 90% }
img { max-width: 100% }
pre { background: #f6f6f6; padding: 1em; overflow-x: auto }
"""


class Page:
    """Everything that is added is shown as plain text, and pictures are embedded."""

    def __init__(self, title: str) -> None:
        self._parts = [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width"><link rel="icon" href="data:,">',
            f"{_element('title', title)}<style>{_STYLE}</style>{_element('h1', title)}",
        ]

    def add(self, tag: str, text: str) -> None:
        """Append an element that holds some text, as text."""
        self._parts.append(_element(tag, text))

    def table(self, header: Iterable[str], rows: Iterable[Iterable[str]]) -> None:
        """Append a table of texts."""
        lines = [[_element("th", text) for text in header], *([_element("td", text) for text in row] for row in rows)]
        self._parts.append(f"<table>{''.join('<tr>' + ''.join(line) + '</tr>' for line in lines)}</table>")

    def picture(self, path: Path, caption: str) -> None:
        """Embed an image file in the page."""
        with Image.open(path) as picture:
            picture.convert("RGB").save(data := io.BytesIO(), "JPEG", quality=88, subsampling=0)
            width = round(picture.width * 0.62)
        source = f"data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}"
        image = f'<img alt="{html.escape(caption)}" width="{width}" src="{source}">'
        self._parts.append(f"<figure>{image}{_element('figcaption', caption)}</figure>")

    def save(self, path: Path) -> None:
        """Write the page as one file."""
        write_whole(path, "\n".join(self._parts).encode(errors="backslashreplace"))


def _element(tag: str, text: str) -> str:
    return f"<{tag}>{html.escape(text)}</{tag}>"
