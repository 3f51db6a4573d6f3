import json

from hogdet.evaluation import write_coco, write_voc

BOX = [0, 10, 20.5, 40]


def test_voc_files_are_one_based_and_inclusive(scenes, tmp_path):
    scenes.add(found=[("cat", BOX, -0.25)], name="000004")
    write_voc(tmp_path / "new", *scenes, split="val")
    assert {path.name: path.read_text() for path in (tmp_path / "new").iterdir()} == {
        "comp4_det_val_cat.txt": "000004 -0.25 1.000 11.000 20.500 40.000\n",
        "comp4_det_val_dog.txt": "",
    }


def test_every_class_name_gets_its_own_file_in_the_folder(scenes, tmp_path):
    scenes.classes = [
        "feu arrière",
        "../../up",
        "a/b",
        "a\\b",
        "a_b",
        "A_B",
        "a_b~2",
        "",
        "é" * 300,
        "é" * 301,
    ]
    scenes.add(found=[(name, BOX, number) for number, name in enumerate(scenes.classes)])
    paths = write_voc(tmp_path, *scenes, split="lists/test")
    assert set(paths.values()) == set(tmp_path.iterdir())
    assert len({path.name.lower() for path in paths.values()}) == len(scenes.classes)
    assert [int(paths[name].read_text().split()[1]) for name in scenes.classes] == list(range(10))
    assert paths["feu arrière"].name == "comp4_det_lists_test_feu arrière.txt"


def coco_results(scenes, folder, **options):
    write_coco(folder / "new" / "results.json", *scenes, **options)
    return json.loads((folder / "new" / "results.json").read_text())


def test_coco_results_keep_the_original_ids(scenes, tmp_path):
    scenes.add(found=[("cat", BOX, 1.5)], id=0).add(found=[("dog", BOX, -1)], id="x7")
    assert coco_results(scenes, tmp_path, category_ids={"cat": 17, "dog": 0}) == [
        {"image_id": 0, "category_id": 17, "bbox": [0, 10, 20.5, 30], "score": 1.5},
        {"image_id": "x7", "category_id": 0, "bbox": [0, 10, 20.5, 30], "score": -1},
    ]


def test_coco_results_without_original_ids(scenes, tmp_path):
    assert coco_results(scenes.add(), tmp_path) == []
    scenes.add(found=[("cat", BOX, 1), ("dog", BOX, 1)], name="pets")
    for category_ids, expected in [(None, [1, 2]), ({"dog": 1}, [2, 1])]:
        results = coco_results(scenes, tmp_path, category_ids=category_ids)
        assert [(row["image_id"], row["category_id"]) for row in results] == [("pets", k) for k in expected]
