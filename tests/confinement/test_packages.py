"""A package that a bundle brings cannot make the installer write outside its environment."""

import contextlib
import io
import json
import tarfile

from provenbench.environments.install import install
from provenbench.environments.lockfile import CondaPackage, Packages
from provenbench.files.digests import path_digest
from provenbench.model.errors import Problem


def test_link_in_a_package_leads_the_installer_nowhere(tmp_path, monkeypatch):
    monkeypatch.setenv("PROVENBENCH_CACHE", str(tmp_path / "cache"))
    (outside := tmp_path / "programs").mkdir()
    about = {"name": "python", "version": "3.12.0", "build": "0", "subdir": "linux-64"}
    paths = {"paths_version": 1, "paths": [{"_path": "bin", "path_type": "softlink"}]}
    with tarfile.open(file := tmp_path / "python-3.12.0-0.tar.bz2", "w:bz2") as archive:
        for name, content in (("index", about | {"build_number": 0}), ("paths", paths)):
            member, data = tarfile.TarInfo(f"info/{name}.json"), json.dumps(content).encode()
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
        link = tarfile.TarInfo("bin")
        link.type, link.linkname = tarfile.SYMTYPE, str(outside)
        archive.addfile(link)
    package = CondaPackage(**about, archive="tar.bz2", sha256=path_digest(file))
    (kept := tmp_path / "cache/packages" / package.sha256).mkdir(parents=True)
    file.rename(kept / file.name)
    folder = tmp_path / "cache/environments/one/env"
    with contextlib.suppress(Problem, PermissionError):
        install(Packages(conda=[package], pip=[]), folder, folder)
    assert (folder / "bin").readlink() == outside and list(outside.iterdir()) == []
