"""The choice of Debian's mirror, by the real apt on machines that these tests describe."""

import shutil

import pytest

from provenbench.environments import debian
from provenbench.model.errors import Problem

pytestmark = pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt")

# Each source's address and suite, and the origin and label in its Release file.
THIRD_PARTY = "vendor.example/linux/debian", "bookworm", "Vendor", "Vendor"
SECURITY = "mirror.example/debian-security", "bookworm-security", "Debian", "Debian-Security"
DEBIAN = "mirror.example/debian", "bookworm", "Debian", "Debian"
UPDATES = "mirror.example/debian", "bookworm-updates", "Debian", "Debian"
UBUNTU = "mirror.example/ubuntu", "noble-updates", "Ubuntu", "Ubuntu"


@pytest.fixture
def mirror_among(tmp_path, monkeypatch):
    """Gives the mirror on a machine with these sources, whose lists are there if `updated`."""
    monkeypatch.delenv("PROVENBENCH_DEBIAN_MIRROR", raising=False)
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    (tmp_path / "apt.conf").write_text(f'Dir "{tmp_path}"; APT::Architecture "amd64";')
    lists, listed = tmp_path / "var/lib/apt/lists", tmp_path / "etc/apt/sources.list"
    for folder in (lists, listed.parent):
        folder.mkdir(parents=True)

    def mirror_among(*sources, updated=True):
        listed.write_text("".join(f"deb http://{s[0]} {s[1]} main\n" for s in sources))
        for address, suite, origin, label in sources if updated else ():
            stem = f"{address.replace('/', '_')}_dists_{suite}"
            (lists / f"{stem}_Release").write_text(f"Origin: {origin}\nLabel: {label}\n")
            (lists / f"{stem}_main_binary-amd64_Packages").touch()
        return debian.mirror.__wrapped__()

    return mirror_among


def test_mirror_is_known_by_its_origin_and_not_its_address(mirror_among):
    own = "mirror.example/apt", *DEBIAN[1:]
    assert mirror_among(THIRD_PARTY, SECURITY, own) == "http://mirror.example/apt"


def test_mirror_is_found_before_apt_has_its_lists(mirror_among):
    sources = THIRD_PARTY, SECURITY, DEBIAN, UPDATES
    assert mirror_among(*sources, updated=False) == "http://mirror.example/debian"


@pytest.mark.parametrize("updated", [True, False])
@pytest.mark.parametrize("sources", [[], [UBUNTU, THIRD_PARTY]])
def test_machine_with_no_mirror_of_debian_is_told_what_to_set(mirror_among, sources, updated):
    with pytest.raises(Problem, match="set PROVENBENCH_DEBIAN_MIRROR"):
        mirror_among(*sources, updated=updated)


def test_users_mirror_comes_first(mirror_among, monkeypatch):
    monkeypatch.setenv("PROVENBENCH_DEBIAN_MIRROR", "http://mine.example/debian/")
    assert mirror_among(DEBIAN) == "http://mine.example/debian"
