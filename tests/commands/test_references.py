import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from provenbench.measure.commands.references import compare_files
from provenbench.model.workload import Wrong


def save(path, content):
    if isinstance(content, str):
        path.write_text(content)
    elif path.suffix == ".npy":
        np.save(path, content)
    elif path.suffix == ".pfm":
        path.write_bytes(
            b"Pf\n%d %d\n-1.0\n" % content.shape[::-1] + content.astype("<f4").tobytes()
        )
    elif path.suffix == ".tif":
        first, *more = map(Image.fromarray, content.astype(np.float32).reshape(-1, 3, 4))
        first.save(path, save_all=True, append_images=more)
    else:
        Image.fromarray(content.astype(np.uint8)).save(path)
    return path


RAMP = np.arange(1.0, 13).reshape(3, 4) * 20
HOLED = np.where(RAMP == 100, np.nan, RAMP)


@pytest.mark.parametrize(
    ("suffix", "want", "got", "why"),
    [
        ("npy", RAMP, RAMP * 1.005, None),
        ("npy", RAMP, RAMP * 1.02, "off by more"),
        ("npy", RAMP * 1e-12, RAMP * 0, "off by more"),
        ("npy", RAMP, HOLED, "off by more"),
        ("npy", HOLED, HOLED * 1.005, None),
        ("npy", HOLED, RAMP, "off by more"),
        ("tif", np.stack([RAMP, RAMP]), np.stack([RAMP, RAMP * 0]), "off by more"),
        ("npy", RAMP, RAMP.T, "shape"),
        ("npy", RAMP, "text", "cannot be read"),
        ("pfm", RAMP, RAMP * 1.005, None),
        ("pfm", RAMP, RAMP * 0, "off by more"),
        ("png", RAMP, RAMP + 2, None),
        ("png", RAMP, RAMP * 0, "off by more"),
        ("csv", "x,y\n1,2.5\n2,3.5\n", "\ufeffx;y\r\n\r\n1;2,501\r\n2;3,5\r\n", None),
        ("csv", "1000,0.001\n2000,0.002\n", "1000,0\n2000,0\n", "off by more"),
        ("csv", "1,2\n3,4\n", "1,2\n", "shape"),
        ("csv", "1,2\n3,4\n", "", "shape"),
        ("txt", "pass 1", "fail 1", "other words"),
        ("txt", "# size 64\n500 1e-5\n600 2e-5\n", "# size 64\n500 0\n600 0\n", "off by more"),
        ("txt", "steps 500\ncalls 900\nerror 1e-5", "steps 500\ncalls 900\nerror 0", "off by"),
        ("csv", "n,m,e\n500,900,1e-5\n", "n,m,e\n500,900,0\n", "off by more"),
        ("txt", "t 9\na 1 5\nb 2 1e-17\nc 3 4", "t 9\na 1 5\nb 2 -3e-17\nc 3 4", None),
        ("txt", "5 " * 40 + "1e-17", "5\n" * 40 + "0", None),
        ("csv", "# a; b\n1000,5\n", "# a; b\n1000,9\n", "off by more"),
        ("csv", "1000,5;\n2000,5;\n", "1000,9;\n2000,5;\n", "off by more"),
        ("csv", "1000,5;7", "1000,9;7", "off by more"),
        ("csv", "1000,5;1,2,3;4", "1000,9;1,2,3;4", "off by more"),
        ("csv", "x;y\n1;1000,5\n", "x;y\n1;1000,9\n", None),
        ("csv", "0,5\n", "0,05\n", "shape"),
        ("csv", "1,,2\n", "1,2,\n", "an empty cell after 1 number"),
        ("txt", "1 2\n", "1 2\ndid not converge\n", "`did` after 2 numbers"),
        ("txt", "converged\n1 2\n", "1 2\n", "other words"),
        ("txt", "a 1 b 1", "a b 1 1", "other words"),
        ("txt", "n 2\n1 2\n3 4", "n 2\n1 2 3\n4", "lines break elsewhere"),
        ("txt", "1 inf", "1 1e999", "shape"),
        ("txt", "words", "words", "no numbers"),
    ],
)
def test_file_against_its_reference(tmp_path, suffix, want, got, why):
    files = save(tmp_path / f"got.{suffix}", got), save(tmp_path / f"want.{suffix}", want)
    if why:
        with pytest.raises(Wrong, match=why):
            compare_files("out", *files, 0.01)
    else:
        assert 0 < compare_files("out", *files, 0.01) <= 1


@pytest.mark.parametrize(
    ("want", "got"),
    [(2**60, 2**60 + 1), (f"0.5 {2**60}", f"0.5 {2**60 + 1}"), (f"0.{10**30}1", f"0.{10**30}2")],
)
def test_long_numbers_must_match_exactly(tmp_path, want, got):
    files = save(tmp_path / "a", str(got)), save(tmp_path / "b", str(want))
    assert compare_files("out", files[1], files[1], 0) == 0
    with pytest.raises(Wrong, match="exactly"):
        compare_files("out", *files, 0)


@pytest.mark.parametrize("suffix", ["txt", "npy", "pfm", "tif"])
@pytest.mark.parametrize("tolerance", [0, 0.01])
def test_nan_and_infinity_are_right_only_where_the_reference_has_them(tmp_path, suffix, tolerance):
    def file(name, value):
        array = np.where(RAMP == 100, value, RAMP)
        text = "\n".join(" ".join(map(str, row)) for row in array)
        return save(tmp_path / f"{name}.{suffix}", text if suffix == "txt" else array)

    values = [np.nan, np.inf, -np.inf, 100.0]
    for want in values:
        for got in values:
            files = file("got", got), file("want", want)
            if got is want:
                assert compare_files("out", *files, tolerance) == 0
            else:
                with pytest.raises(Wrong, match="1 of 12 elements"):
                    compare_files("out", *files, tolerance)


TITLES = ["", "# size 4096", "# 9000 by 9000", "x;y;z", "sum 1e9", "# a; b", "----", "done"]


@st.composite
def documents(draw):
    """Lines of cells: tables between titles. Each column's values are within a factor of two."""
    lines = []
    for _ in range(draw(st.integers(1, 3))):
        scales = draw(st.lists(st.sampled_from([1e-9, -1e-3, 1, 1e3, 1e9]), min_size=1, max_size=4))
        label = draw(st.sampled_from([[], ["row"]]))
        lines += [[title] for title in draw(st.lists(st.sampled_from(TITLES), min_size=1))]
        for _ in range(draw(st.integers(1, 4))):
            lines.append([*label, *(scale * draw(st.floats(1, 2)) for scale in scales)])
    return lines + [[title] for title in draw(st.lists(st.sampled_from(TITLES), max_size=2))]


@pytest.fixture(scope="module")
def compare(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")

    def compare(got, want, separator, tolerance):
        files = [
            save(folder / name, "\n".join(separator.join(map(str, line)) for line in lines))
            for name, lines in (("got", got), ("want", want))
        ]
        return compare_files("out", *files, tolerance)

    return compare


SEPARATORS = st.sampled_from([" ", "\t", ",", ", ", ";", " ; "])
TOLERANCES = st.sampled_from([1e-9, 1e-6, 1e-2])


@given(documents(), SEPARATORS, TOLERANCES)
def test_table_within_the_tolerance_passes(compare, want, separator, tolerance):
    got = [[c * (1 + tolerance / 2) if isinstance(c, float) else c for c in x] for x in want]
    assert compare([[], *got, []], want, separator, tolerance) == pytest.approx(0.5, rel=1e-3)


@given(documents(), SEPARATORS, TOLERANCES, st.data())
def test_any_cell_past_the_tolerance_fails(compare, want, separator, tolerance, data):
    for i, line in enumerate(want):
        j = data.draw(st.integers(0, len(line) - 1))
        if isinstance(line[j], float):
            changed = data.draw(st.sampled_from([line[j] * (1 + 2.1 * tolerance), 0, "nan", ""]))
            got = [*want[:i], [*line[:j], changed, *line[j + 1 :]], *want[i + 1 :]]
            with pytest.raises(Wrong):
                compare(got, want, separator, tolerance)


@given(documents(), SEPARATORS, TOLERANCES, st.data())
def test_any_word_added_lost_or_changed_fails(compare, lines, separator, tolerance, data):
    at = data.draw(st.integers(0, len(lines)))
    one, other = ([*lines[:at], [word], *lines[at:]] for word in ("passed", "failed"))
    for got, want in ((one, lines), (lines, one), (other, one)):
        with pytest.raises(Wrong, match="other words"):
            compare(got, want, separator, tolerance)
