import sys

from provenbench.worker.discovery import software


def test_package_installed_over_another_names_both_versions(tmp_path, monkeypatch):
    """`pip install --target --upgrade` leaves the old metadata, and either may be listed last."""
    names = ["a/lib-2.0.dist-info", "a/lib-1.0.dist-info", "a/lib-2.0-py3.12.egg-info"]
    for name in (*names, "b/lib-3.0.dist-info", "b/other-4.dist-info"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.setattr(sys, "path", [str(tmp_path / "a"), str(tmp_path / "b")])
    assert software.packages.__wrapped__() == {"package:lib": "1.0 or 2.0", "package:other": "4"}


def test_probe_reports_every_library_that_a_shipped_workload_uses():
    """A name that went missing would make each stored record that used it historical."""
    names = [
        "python",
        "blas",
        "vulkan",
        "clblast",
        "cublas",
        "clblas",
        "onednn",
        "nvrtc",
        "darktable-cli",
    ]
    found = [use for use in software.versions() if use.startswith("library:")]
    assert found == [f"library:{name}" for name in names]
