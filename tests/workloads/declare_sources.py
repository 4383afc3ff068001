"""Record what the present edits to the shipped workloads mean for stored results.

    python tests/workloads/declare_sources.py             # nothing that is measured has changed
    python tests/workloads/declare_sources.py FOLDER...   # it has changed in these folders only

A folder's digest enters the key of its results and tuned parameters. `equivalent_sources.json`
gives each folder's `present` digest, and the `released` one that stands for it in keys.
"""

import json
import sys

from provenbench.files.digests import path_digest
from provenbench.study.sources import EQUIVALENT_SOURCES
from provenbench.workloads import SHIPPED, declaration_of, folder_of

if __name__ == "__main__":
    changed, declared = set(sys.argv[1:]), json.loads(EQUIVALENT_SOURCES.read_bytes())
    folders = {
        *map(folder_of, SHIPPED),
        *(f for name in SHIPPED for f in declaration_of(name).shared_folders),
    }
    if not changed <= folders:
        sys.exit(f"{__doc__}\nThe folders are {', '.join(sorted(folders))}.")
    lines = []
    for folder in sorted(folders):
        present = path_digest(EQUIVALENT_SOURCES.with_name(folder))
        is_new = folder in changed or folder not in declared
        digests = {
            "present": present,
            "released": present if is_new else declared[folder]["released"],
        }
        lines.append(f' "{folder}": {json.dumps(digests)}')
    EQUIVALENT_SOURCES.write_text("{\n" + ",\n".join(lines) + "\n}\n")
