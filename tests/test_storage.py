import pytest

from hogdet.errors import HogdetError
from hogdet.storage import decoded, read_text, write_whole


@pytest.mark.parametrize("name", ["\u732b", "\u2713", "\u2116", "cr\xe8me"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_odd_name_among_plain_rows_comes_out_as_it_is(tmp_path, name, encoding):
    text = f"file,class\na.png,{name}\nb.png,dog\n"
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a.csv") == text


def test_the_longest_name_can_be_written(tmp_path):
    write_whole(path := tmp_path / ("x" * 255), b"whole")
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"whole"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("bolt\n垫圈\n", "gbk"),
        ("猫\n狗\n", "gbk"),
        ("螺栓\n墊圈\n", "big5"),
        ("ねじ\n座金\n", "shift_jis"),
        ("볼트\n와셔\n", "euc_kr"),
        ("bolt\nшлюз\n", "cp1251"),
        ("kočka\npes\n", "cp1250"),
        ("çiçek\nağaç\n", "cp1254"),
        ("ψάξε\nλέξη", "cp1253"),
        ("Äpfel\n1€\n", "cp1252"),
    ],
)
def test_other_encodings_are_read_rightly_or_refused(tmp_path, text, encoding):
    (path := tmp_path / "classes.txt").write_bytes(text.encode(encoding))
    try:
        assert read_text(path) == text
    except HogdetError as error:
        assert "classes.txt" in str(error) and "UTF-8" in str(error)


@pytest.mark.parametrize(
    ("name", "declared"), [("猫", "GBK"), ("猫", "gb2312"), ("猫狗", "GBK"), ("척", "EUC-KR"), ("crème", "ISO-8859-1")]
)
def test_a_declaration_counts_unless_the_text_is_plainly_utf8(tmp_path, name, declared):
    assert decoded(name.encode(declared), tmp_path, declared) == decoded(name.encode(), tmp_path, declared) == name
