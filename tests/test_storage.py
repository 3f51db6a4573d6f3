import pytest

from hogdet.storage import read_text, write_whole


@pytest.mark.parametrize("name", ["\u732b", "\u2713", "\u2116", "cr\xe8me"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_odd_name_among_plain_rows_comes_out_as_it_is(tmp_path, name, encoding):
    text = f"file,class\na.png,{name}\nb.png,dog\n"
    (tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert read_text(tmp_path / "a.csv") == text


def test_the_longest_name_can_be_written(tmp_path):
    write_whole(path := tmp_path / ("x" * 255), b"whole")
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"whole"
