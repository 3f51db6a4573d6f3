import pytest

from hogdet.data import read_dataset
from hogdet.errors import HogdetError

HEADER = "filename,class,xmin,ymin,xmax,ymax\n"
CAT = [("cat", 10, 20, 30, 40)]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "a.jpg,cat,10.0,20,30,40",
        "ymax,xmax,label,ymin,xmin,image\n40,30,cat,20,10,a.jpg",
        "File Name;Class;X min;Y min;X max;Y max\r\na.jpg;cat;10,0;20,0;30,0;40,0\r\n;;;;;\r\n",
        "My boxes, March\n\n" + HEADER + "a.jpg, cat, 10, 20, 30, 40",
        "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,80,cat,10,20,30,40",
        "path\tclass\tx\ty\twidth\theight\na.jpg\tcat\t10\t20\t20\t20",
        "path,class,cx,cy,w,h\na.jpg,cat,20,30,20,20",
        "path,class,x0,y0,x1,y1\na.jpg,cat,10,20,30,40",
        "path,class,x1,y1,x2,y2\na.jpg,cat,0.1,0.25,0.3,0.5",
        "id,path,species,x1,y1,x2,y2\n1,a.jpg,cat,10,20,30,40",
    ],
)
def test_spellings_of_a_table(folder, text):
    folder.images("a.jpg")
    folder.write("boxes.csv", text)
    assert folder.boxes("csv") == {"a": CAT}


def test_rows_with_only_a_path_are_empty_images(folder):
    folder.images("a.jpg", "b.jpg", "unlisted.jpg")
    folder.write("boxes.csv", HEADER + "a.jpg\nb.jpg,,,,,")
    assert folder.boxes("csv") == {"a": [], "b": []}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_accents_and_spaces(folder, encoding):
    folder.images("mes photos/e\u0301te\u0301 1.jpg")  # decomposed, as macOS stores it
    folder.write("boxes.csv", HEADER + "mes photos/été 1.jpg,bébé chat,10,20,30,40\r\n", encoding)
    assert folder.read("csv").train[0].labels == ("bébé chat",)


def test_tables_outside_the_image_folder(folder, monkeypatch):
    folder.images("pictures/1.jpg", "pictures/2.jpg")
    folder.write("a.csv", HEADER + "1.jpg,cat,10,20,30,40")
    folder.write("b.csv", HEADER + "2.jpg,cat,10,20,30,40")
    monkeypatch.chdir(folder.root)
    splits = read_dataset("csv", "pictures", train="a.csv", test="b.csv")
    monkeypatch.chdir("pictures")
    assert [(s.name, s.image().shape) for s in splits.train + splits.test] == [(n, (3, 80, 100)) for n in "12"]


def test_options(folder):
    folder.images("a.jpg")
    folder.write("a.csv", "file,species,owner,xmin,ymin,xmax,ymax\na.jpg,cat,Ann,11,21,30,40")
    with pytest.raises(HogdetError, match=r"'species', 'owner'\. Set label_column"):
        folder.read("csv")
    assert folder.boxes("csv", label_column="species", one_based=True) == {"a": CAT}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "a.jpg,cat,50,50,10,10\na.jpg,cat,40,60,10,10\na.jpg,cat,1,1,9,9", "probably x, y, width"),
        ("a.jpg,10,20,30,40,cat", "found no header"),
        (HEADER + "a.jpg,cat,10,20,30", r"a\.csv:2: expected a number, found nothing"),
        (HEADER + "a.jpg,cat,10,20,nan,40", r"a\.csv:2: expected a number, found 'nan'"),
        (HEADER + 'a.jpg,cat,10,20,"1,030",40', r"a\.csv:2: '1,030' may have a thousands"),
        ("file;x1;y1;x2;y2\na.jpg;10;20;1.030;40", r"a\.csv:2: '1\.030' may have a thousands"),
        (HEADER + "a.jpg,cat,10,5,20,30,40", r"a\.csv:2: more cells"),
        (HEADER + "\nb.jpg,cat,10,20,30,40", r"a\.csv:3: no image 'b\.jpg'"),
    ],
)
def test_refusals(folder, text, message):
    folder.images("a.jpg")
    folder.write("a.csv", text)
    with pytest.raises(HogdetError, match=message):
        folder.read("csv")


def test_classes_that_differ_only_in_case_are_pointed_out(folder):
    folder.images("a.jpg")
    folder.write("a.csv", HEADER + "a.jpg,cat,1,1,9,9\na.jpg,Cat,2,2,8,8")
    (note,) = folder.read("csv").notes
    assert note.startswith("'Cat' and 'cat' are separate classes")
