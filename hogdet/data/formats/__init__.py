"""One reader for each annotation format."""

from hogdet.data.formats.base import Format
from hogdet.data.formats.coco import Coco
from hogdet.data.formats.crops import Crops
from hogdet.data.formats.csv import Csv
from hogdet.data.formats.idl import Idl
from hogdet.data.formats.imglab import Imglab
from hogdet.data.formats.inria import Inria
from hogdet.data.formats.pascal_txt import PascalText
from hogdet.data.formats.voc import Voc
from hogdet.data.formats.yolo import Yolo

FORMATS: dict[str, type[Format]] = {
    "voc": Voc,
    "coco": Coco,
    "yolo": Yolo,
    "csv": Csv,
    "imglab": Imglab,
    "inria": Inria,
    "pascal_txt": PascalText,
    "idl": Idl,
    "crops": Crops,
}
