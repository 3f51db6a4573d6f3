"""What all plots share: colours, names and saving."""

from pathlib import Path

from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from matplotlib.text import Text

_COLOURS = list(TABLEAU_COLORS)
_DASHES = ["-", "--", ":", "-."]
DPI = 120


def colour(number: int) -> str:
    """The colour of the class or curve with this number."""
    return _COLOURS[number % len(_COLOURS)]


def dashes(number: int) -> str:
    """A line style that tells apart the curves which share a colour."""
    return _DASHES[number // len(_COLOURS) % len(_DASHES)]


def shorten(name: str, length: int = 28) -> str:
    """The name with its middle cut out if it is too long. Names often differ only at the end."""
    return name if len(name) <= length else f"{name[: length // 2 - 1]}…{name[-(length // 2) :]}"


def save(figure: Figure, path: str | Path) -> None:
    """Write the figure in the format that the suffix names. All its text is plain: `$` is no formula."""
    for text in figure.findobj(Text):
        text.set(parse_math=False, usetex=False)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=DPI, bbox_inches="tight", pad_inches=0.15)
