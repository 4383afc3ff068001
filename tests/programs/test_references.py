import numpy as np
import pytest
from PIL import Image

from provenbench.model.workload import Wrong
from provenbench.programs.references import compare_files


def save(path, content):
    if isinstance(content, str):
        path.write_text(content)
    elif path.suffix == ".npy":
        np.save(path, content)
    elif path.suffix == ".pfm":
        path.write_bytes(
            b"Pf\n%d %d\n-1.0\n" % content.shape[::-1] + content.astype("<f4").tobytes()
        )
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
        ("npy", HOLED, HOLED, "reference is NaN"),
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


def test_large_integers_must_match_exactly(tmp_path):
    files = save(tmp_path / "a", str(2**60)), save(tmp_path / "b", str(2**60 + 1))
    with pytest.raises(Wrong, match="exactly"):
        compare_files("out", *files, 0)
