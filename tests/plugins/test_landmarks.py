import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from srr_core import SrrError
from srr_plugins.landmarks import read_landmarks

SHAPE = (100, 200)
POINTS = [[20, 10], [25.5, 150], [80, 40]]
FILES = {
    "a.tem": "3\n10.0\t20.0\n150\t25.5\n40\t80\n1\n0\n2\n0 1\n",
    "a.pts": "version: 1\nn_points:  3\n{\n11 21\n151 26.5\n41 81\n}\n",
    "a.asf": "# shape\n\n3\n# points\n0 4 0.05 0.2 0 0 1\n"
    "0 4 0.75 0.255 1 0 2\n0 4 0.2 0.8 2 1 2\n\na.jpg",
    "a.tps": "LM=3\n10. 80.\n150. 74.5\n40. 20.\n"
    "CURVES=1\nPOINTS=1\n5 5\nIMAGE=a.jpg\nSCALE=0.01\n",
    "a.csv": "index,axis-0,axis-1\n0.0,20,10\n1.0,25.5,150\n2.0,80,40\n",
}


def read(folder, name, text, image=None, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return read_landmarks(folder / name, SHAPE, image)


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    "saved",
    [str, lambda text: "\ufeff" + text.replace("\n", " \r\n\r\n"), lambda t: t.replace("\n", "\r")],
)
def test_every_format_gives_rows_and_columns_from_zero(tmp_path, name, saved):
    np.testing.assert_allclose(read(tmp_path, name.upper(), saved(FILES[name])), POINTS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tps", "lm=3\n10,00000 80,00000\n150,00000 74,50000\n40,00000 20,00000\n"),
        ("a.csv", "ratio,axis-0,axis-1\n1,20,10\n# a note\n#DIV/0!,25.5,150\n2,8.0e+01,40"),
        ("a.csv", "Points\nindex;axis-0;axis-1;\n0;20;10;\n1;25,5;150;\n2;80;40;\n;;;\n"),
        ("a.csv", 'index,axis-0,axis-1,axis-2,label\n0,7,20,10,"a, b"\n1,7,25.5,150,\n2,7,80,40,c'),
    ],
)
def test_decimal_commas_spreadsheets_and_stacks(tmp_path, name, text):
    np.testing.assert_allclose(read(tmp_path, name, text), POINTS)


def test_a_tps_file_is_searched_by_image(tmp_path):
    text = "LM=1\n1 2\nIMAGE=b.jpg\n" + FILES["a.tps"].replace("a.jpg", r"C:\wings\A.JPG")
    np.testing.assert_allclose(read(tmp_path, "all.tps", text, "a.jpg"), POINTS)
    for image in (None, "c.jpg"):
        with pytest.raises(SrrError, match=r"all\.tps must hold one"):
            read(tmp_path, "all.tps", text, image)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.pts", "n_points: 3\n{\n1 2\n3 4\n}", "fewer follow"),
        ("a.pts", "n_points: 1\n{\n1 2\n3 4\n}", "more follow"),
        ("a.tem", "2\n1 2\nnan 4\n", "line 3"),
        ("a.tem", "", "empty"),
        ("a.tps", "LM=2\n1 2\n-1 -1\n", "missing point"),
        ("a.csv", "x,y\n1,2\n", "axis-0"),
        ("a.csv", "index,axis-0,axis-1\n0,1,5,2,5\n", "more cells"),
        ("a.csv", "Index,Axis 0,Axis 1\n0,1,2\nTotal,1,2\n", "line 3 has no index"),
        ("a.csv", 'index,axis-0,axis-1\n0,"1,150",2\n', "thousands"),
        ("a.csv", "axis-0,axis-1\n1,2\n#DIV/0!,4\n", "line 3"),
        ("a.csv", "index;axis-0;axis-1\n0;1;2\n#NV;3;4\n", "line 3"),
        ("a.tem", "1\n1 " + "9" * 400, "line 2"),
        ("a.tem", "1\n1 1e99", "line 2"),
        pytest.param("a.tem", "1\n1 " + "1" * 10**6 + "x", "line 2", id="no backtracking"),
        ("a.txt", "1 2", "no landmark file"),
    ],
)
def test_faults_name_the_file_and_the_cause(tmp_path, name, text, cause):
    with pytest.raises(SrrError, match=f"{name}.*{cause}"):
        read(tmp_path, name, text)


def test_utf16_is_named(tmp_path):
    with pytest.raises(SrrError, match="UTF-8"):
        read(tmp_path, "a.csv", FILES["a.csv"], encoding="utf-16")


@given(st.sampled_from(sorted(FILES)), st.integers(0, 90), st.text('0.,-e\n {=#"', max_size=3))
def test_a_damaged_file_gives_finite_points_or_a_message(tmp_path_factory, name, place, junk):
    text = FILES[name][:place] + junk + FILES[name][place + 2 :]
    try:
        points = read(tmp_path_factory.getbasetemp(), name, text)
    except SrrError as error:
        assert name in str(error)
    else:
        assert points.shape[1] == 2
        assert np.isfinite(points).all()
