"""Reads and alters bundles for the tests."""

import hashlib
import zipfile


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def altered(bundle, to, change, rehash=False):
    files = members(bundle)
    change(files)
    for manifest, folder in (
        ("manifest-sha256.txt", "data/"),
        ("tagmanifest-sha256.txt", ""),
    ) * rehash:
        names = (
            [n for n in files if n.startswith(folder)]
            if folder
            else ["bagit.txt", "bag-info.txt", "manifest-sha256.txt"]
        )
        lines = (f"{hashlib.sha256(files[n]).hexdigest()}  {n}\n" for n in names)
        files[manifest] = "".join(lines).encode()
    with zipfile.ZipFile(to, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return to


def replacing(part, old, new):
    def change(files):
        name = next(name for name in files if part in name and old in files[name])
        files[name] = files[name].replace(old, new)

    return change


def tree(folder, without=None):
    paths = (path for path in folder.rglob("*") if without not in path.parts)
    return {path: path.read_bytes() for path in paths if path.is_file()}
