"""One reader for each annotation format."""

from hogdet.data.formats.base import Format
from hogdet.data.formats.inria import Inria
from hogdet.data.formats.pascal_txt import PascalText
from hogdet.data.formats.voc import Voc

FORMATS: dict[str, type[Format]] = {
    "inria": Inria,
    "pascal_txt": PascalText,
    "voc": Voc,
}
