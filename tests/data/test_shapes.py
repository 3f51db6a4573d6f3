"""Each tool's shapes, and the fields that change what a box's numbers mean. Images are 100 wide and 80 high."""

import contextlib
import json
import math
import os
import random
import re

import numpy as np
import pytest
import torch
from pycocotools import mask as masks
from torchvision.ops import box_convert

from hogdet.errors import HogdetError

MUTATIONS = int(os.environ.get("HOGDET_MUTATIONS", 200)) // 10
BOX = [10, 20, 30, 40]
# A rectangle of 40 by 10 about (50, 40), turned 30 degrees clockwise. torchvision turns anticlockwise.
CORNERS = box_convert(torch.tensor([[50.0, 40, 40, 10, -30]]), "cxcywhr", "xyxyxyxy")[0].tolist()
AROUND = [min(CORNERS[::2]), min(CORNERS[1::2]), max(CORNERS[::2]), max(CORNERS[1::2])]
PAIRS = [CORNERS[index : index + 2] for index in range(0, 8, 2)]


def coco(**annotation):
    images, categories = [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 80}], [{"id": 1, "name": "cat"}]
    annotations = [{"image_id": 1, "category_id": 1} | annotation]
    return "coco", "x.json", {"images": images, "categories": categories, "annotations": annotations}


def voc(shape, size=""):
    size = size and "<size><width>{}</width><height>{}</height></size>".format(*size)
    return "voc", "a.xml", f"<annotation>{size}<object><name>cat</name>{shape}</object></annotation>"


def bndbox(*corners):
    return "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>".format(*corners)


def cvat(shape):
    return (
        "cvat",
        "x.xml",
        f"<annotations><image name='a.jpg'><tag label='day'/><{shape} label='cat'/></image></annotations>",
    )


def labelme(*shapes):
    return "labelme", "a.json", {"imagePath": "a.jpg", "shapes": [{"label": "cat"} | shape for shape in shapes]}


def studio(*values, key="annotations", **task):
    results = [{"id": "r", "original_width": 100, "original_height": 80, "value": value} for value in values]
    skipped = {"was_cancelled": True, "result": []}
    return "label_studio", "x.json", [{"data": {"img": "a.jpg"}, key: [{"result": results}, skipped]} | task]


def via(**shape):
    region = {"shape_attributes": shape, "region_attributes": {"animal": {"cat": True}}}
    return "via", "x.json", {"a.jpg1": {"filename": "a.jpg", "regions": {"0": region}}}


def csv(header, *cells):
    quoted = (
        json.dumps(cell).replace('"', '""').join('""') if isinstance(cell, list | dict) else cell for cell in cells
    )
    return "csv", "x.csv", f"image,{header}\na.jpg,{','.join(map(str, quoted))}"


def yolo(*rows):
    return "yolo", "a.txt", "\n".join(rows)


def read(folder, case):
    format, name, content = case
    folder.images("a.jpg")
    folder.write(name, content)
    folder.write("classes.txt", "cat")
    splits = folder.read(None)
    assert splits.format == format
    return splits.train[0]


def run_lengths():
    mask = np.zeros((80, 100), np.uint8, order="F")
    mask[20:40, 10:30] = 1
    return {"size": [80, 100], "counts": masks.encode(mask)["counts"].decode()}


PERCENT = {"x": 10, "y": 25, "width": 20, "height": 25}
REGION = PERCENT | {"rectanglelabels": ["cat"], "original_width": 100, "original_height": 80}
CENTRE = {"label": "cat", "coordinates": {"x": 20, "y": 30, "width": 20, "height": 20}}
RECT = {"name": "rect", "x": 10, "y": 20, "width": 20, "height": 20}
UPRIGHT = [
    coco(bbox=BOX, bbox_mode="BoxMode.XYXY_ABS"),
    coco(bbox=[0.1, 0.25, 0.2, 0.25]),
    coco(bbox=[0.1, 0.25, 0.3, 0.5], bbox_mode=2),
    coco(bbox=[], segmentation=[[10, 20, 15, 20, 15, 25], [25, 35, 30, 35, 30, 40]]),
    coco(segmentation=run_lengths()),
    voc(bndbox(41, 81, 120, 160), (400, 320)),
    voc(bndbox(6, 11, 15, 20), (50, 40)),
    voc(bndbox(11, 21, 30, 40), (25, 20)),
    voc(bndbox(11, 21, 30, 40), (80, 100)),
    voc(bndbox(0.1, 0.25, 0.3, 0.5)),
    voc("<polygon><pt><x>10</x><y>20</y></pt><pt><x>30</x><y>25</y></pt><pt><x>15</x><y>40</y></pt></polygon>"),
    cvat("polygon points='10,20;30,25;15,40'"),
    cvat("ellipse cx='20' cy='30' rx='10' ry='10'"),
    cvat("mask rle='0, 400' left='10' top='20' width='20' height='20'"),
    labelme({"shape_type": "circle", "points": [[20, 30], [26, 38]]}, {"shape_type": "point", "points": [[1, 1]]}),
    labelme(*({"group_id": 0, "points": [[x, x + 10], [x + 5, x + 10], [x, x + 15]]} for x in (10, 25))),
    studio(PERCENT | {"rectanglelabels": ["cat"]}, key="completions", predictions=[{"result": [{"value": PERCENT}]}]),
    studio(PERCENT, PERCENT | {"labels": ["cat"]}),
    studio({"points": [[10, 25], [30, 30], [15, 50]], "polygonlabels": ["cat"]}),
    studio({"x": 20, "y": 37.5, "radiusX": 10, "radiusY": 12.5, "ellipselabels": ["cat"]}),
    ("label_studio", "x.json", [{"image": "a.jpg", "tag": [REGION]}]),
    ("createml", "a.json", [{"imagefilename": "a.jpg", "annotation": [CENTRE]}]),
    via(name="circle", cx=20, cy=30, r=10),
    via(name="polygon", all_points_x=[10, 30, 15], all_points_y=[20, 25, 40]),
    csv("region_shape_attributes,region_attributes", RECT, {"kind": "cat"}),
    csv("annotation_id,tag", 1, [REGION]),
    csv("class,bbox", "cat", [10, 20, 20, 20]),
    csv("class,cx,cy,radius", "cat", 20, 30, 10),
    csv("class,x (%),y (%),w (%),h (%)", "cat", 10, 25, 20, 25),
    csv("width,height,class,xmin,ymin,xmax,ymax", 200, 160, "cat", 20, 40, 60, 80),
    yolo("0 0.2 0.375 0.2 0.25 17"),
    yolo("0 17 0.2 0.375 0.2 0.25"),
    yolo("0 0.2 0.375 0.2 0.25 0.9 17"),
    yolo("-1 -1 -1 -1 -1", "0 0.1 0.25 0.3 0.25 0.3 0.45 0.2 0.5 0.1 0.45"),
]
HINGE = {"x": CORNERS[0], "y": CORNERS[1] / 0.8, "width": 40, "height": 12.5, "rotation": 30}
TURNED = [
    coco(bbox=[30, 35, 40, 10], attributes={"rotation": 30}),
    coco(bbox=[50, 40, 40, 10, -30], bbox_mode=4),
    voc(f"<robndbox><cx>100</cx><cy>80</cy><w>80</w><h>20</h><angle>{math.pi / 6}</angle></robndbox>", (200, 160)),
    voc(
        bndbox(30, 35, 70, 45)
        + "<attributes><attribute><name>rotation</name><value>30</value></attribute></attributes>"
    ),
    cvat("box xtl='30' ytl='35' xbr='70' ybr='45' rotation='30'"),
    labelme({"shape_type": "rotation", "points": PAIRS}),
    studio(HINGE | {"rectanglelabels": ["cat"]}),
    csv("label,x,y,width,height,rotation,original_width,original_height", "cat", *HINGE.values(), 100, 80),
    csv("class,cx,cy,w,h,angle", "cat", 50, 40, 40, 10, 30),
    csv("class,cx,cy,w,h,theta", "cat", 50, 40, 40, 10, math.pi / 6),
    csv("class,x0,y0,x1,y1,x2,y2,x3,y3", "cat", *CORNERS),
    yolo(" ".join(["0", *(f"{x / 100} {y / 80}" for x, y in PAIRS)])),
    ("dota", "a.txt", f"imagesource:GoogleEarth\ngsd:null\n{' '.join(map(str, CORNERS))} cat"),
]


@pytest.mark.parametrize("case", UPRIGHT, ids=lambda case: case[0])
def test_upright_shapes(folder, case):
    sample = read(folder, case)
    assert (sample.labels, sample.boxes.tolist(), sample.angles) == (("cat",), [pytest.approx(BOX)], None)


@pytest.mark.parametrize("case", TURNED, ids=lambda case: case[0])
def test_turned_shapes_keep_their_angle(folder, case):
    sample = read(folder, case)
    assert sample.boxes.tolist() == [pytest.approx(AROUND, abs=0.02)]
    assert [*sample.angles.tolist(), *sample.sides[0].tolist()] == pytest.approx([30, 40, 10], abs=0.02)


@pytest.mark.parametrize("points", ["0.62 0.45 0.78 0.48 0 0", "0.62 0.45 0.93 0.78 0.48 0.71", "0.62 0.45 2 0 0 0"])
def test_keypoints_follow_the_box(folder, points):
    assert read(folder, yolo(f"0 0.7 0.375 0.2 0.25 {points}")).boxes.tolist() == [[60, 20, 80, 40]]


@pytest.mark.parametrize("case", UPRIGHT + TURNED, ids=lambda case: case[0])
def test_any_damage_gives_samples_or_our_error(folder, case):
    format, name, content = case
    read(folder, case)
    tokens = re.findall(r'"[^"]*"|[\w.]+|.', content if isinstance(content, str) else json.dumps(content), re.DOTALL)
    splices = ["", "null", "[]", "{}", "[[]]", "true", "-1", "0", "1e999", "NaN", '"x"', "9" * 400, *tokens]
    rng = random.Random(0)
    for _ in range(MUTATIONS):
        place = rng.randrange(len(tokens))
        folder.write(
            name, "".join([*tokens[:place], rng.choice(splices[: rng.choice([12, None])]), *tokens[place + 1 :]])
        )
        with contextlib.suppress(HogdetError):
            for sample in folder.read(rng.choice([format, None])).train:
                assert sample.boxes.isfinite().all() and (sample.boxes[:, 2:] > sample.boxes[:, :2]).all()


def test_a_turned_ellipse(folder):
    sample = read(folder, via(name="ellipse", cx=50, cy=40, rx=20, ry=5, theta=math.pi / 6))
    turns = np.linspace(0, 2 * math.pi, 2000)
    rim = (20 * np.cos(turns) + 5j * np.sin(turns)) * np.exp(1j * math.pi / 6) + complex(50, 40)
    around = [rim.real.min(), rim.imag.min(), rim.real.max(), rim.imag.max()]
    assert sample.boxes.tolist() == [pytest.approx(around, abs=0.01)]


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (coco(bbox=[50, 40, 40, 10, 0.5]), "bbox_mode"),
        (coco(bbox=BOX, bbox_mode=9), "bbox_mode 9"),
        (voc("<bndbox><x>1</x><y>1</y><w>9</w><h>9</h></bndbox>"), "<xmin>"),
        (studio({"format": "rle", "rle": [0], "brushlabels": ["cat"]}), "brush masks"),
        (yolo("0 0.5 0.5 0.4 0.1 2.35"), "angles of rotation"),
        (yolo("0 0.5 0.5 0.55 0.45 0.6 0.6 0.45 0.62 0.4 0.4"), "polygons, or boxes followed by keypoints"),
        (yolo(*["0 0.7 0.7 0.9 0.9"] * 3), "probably corners"),
        (("csv", "x.csv", "file,x,y,w,h\na,55,45,80,60\na,52,42,70,50"), "centres and sizes, or two corners"),
    ],
)
def test_what_cannot_be_honoured_is_refused(folder, case, message):
    with pytest.raises(HogdetError, match=message):
        read(folder, case)


@pytest.mark.parametrize("rows", ["a,80,60,30,30\na,85,20,20,20", "a,65,45,95,75\na,75,10,95,30"])
def test_a_whole_file_shows_what_x_y_w_h_are(folder, rows):
    assert read(folder, ("csv", "x.csv", f"file,x,y,w,h\n{rows}")).boxes.tolist() == [
        [65, 45, 95, 75],
        [75, 10, 95, 30],
    ]


def test_kitti_dont_care_holds_for_every_class(folder):
    rows = [
        f"{name} -1 -1 -10 {x} 20 30 40 -1 -1 -1 -1000 -1000 -1000 -10"
        for x, name in enumerate(["DontCare", "Car", "Van"])
    ]
    folder.write("calib/a.txt", "P0: 7.07e+02 0 6.04e+02 0 0 7.07e+02 1.8e+02 0 0 0 1 0")
    sample = read(folder, ("kitti", "label_2/a.txt", "\n".join(rows)))
    assert (sample.labels, sample.difficult.tolist()) == (("Car", "Van") * 2, [True, True, False, False])


def test_cvat_tracks(folder):
    folder.images("images/frame_000000.PNG", "images/frame_000001.PNG")
    boxes = "".join(f"<box frame='{n}' outside='{n}' xtl='10' ytl='20' xbr='30' ybr='40'/>" for n in (0, 1))
    folder.write("annotations.xml", f"<annotations><track id='0' label='cat'>{boxes}</track></annotations>")
    assert folder.boxes(None) == {"frame_000000": [("cat", *BOX)], "frame_000001": []}


def test_label_studio_tasks_without_annotations_are_not_background(folder):
    folder.images("b.jpg", "c.jpg")
    tasks = [
        {"data": {"image": "b.jpg"}, "annotations": []},
        {"data": {"image": "c.jpg"}, "annotations": [{"result": []}]},
    ]
    folder.write("x.json", [*tasks, {"data": {"image": "b.jpg"}, "predictions": [{"result": [{"value": REGION}]}]}])
    assert folder.boxes(None) == {"c": []}


def test_opencv_lists(folder):
    folder.images("pos/my cat.jpg", "neg/1.jpg", "neg/unlisted.jpg")
    folder.write("positives.txt", "pos\\my cat.jpg\t1\t10 20 20 20\r\n")
    folder.write("neg/negatives.txt", "1.jpg")
    assert folder.boxes(None, label="cat") == {"my cat": [("cat", *BOX)], "1": []}


def test_coco_areas_show_corners(folder):
    _, name, document = coco(bbox=BOX, area=400)
    document["annotations"].append(document["annotations"][0] | {"bbox": [5, 5, 15, 25], "area": 200})
    assert read(folder, ("coco", name, document)).boxes.tolist() == [BOX, [5, 5, 15, 25]]


def test_a_row_of_totals_does_not_turn_percentages_into_pixels(folder):
    rows = [f"a.jpg,{x},25,20,25,100,80" for x in (10, 40, 70)]
    text = "\n".join(["image,x,y,width,height,original_width,original_height", *rows, "Total,120,75,60,75,300,240"])
    assert read(folder, ("csv", "x.csv", text)).boxes[0].tolist() == BOX


def test_coco_orphans_are_counted(folder):
    _, name, document = coco(bbox=[10, 20, 20, 20])
    document["annotations"] += [document["annotations"][0] | change for change in ({"image_id": 9}, {"bbox": [-1] * 4})]
    assert read(folder, ("coco", name, document)).boxes.tolist() == [BOX]
    assert "image_id 9" in folder.read(None).notes[1]


@pytest.mark.parametrize(("encoding", "name"), [("Shift_JIS", "ねじ"), ("Big5", "墊圈"), ("windows-1250", "śruba")])
def test_xml_declarations_count(folder, encoding, name):
    folder.images("a.jpg")
    document = voc(bndbox(11, 21, 30, 40))[2].replace("cat", name)
    folder.write("a.xml", f'<?xml version="1.0" encoding="{encoding}"?>{document}', encoding)
    assert folder.read(None).train[0].labels == (name,)
