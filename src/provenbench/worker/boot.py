"""Starts a worker module in any Python: `python boot.py MODULE ARGUMENT`.

It loads provenbench by its path. Putting the package's parent on `sys.path` would expose every
package that is installed beside provenbench to a pinned environment.
"""

import importlib
import importlib.util
import os.path
import sys

if __name__ == "__main__":
    folder = os.path.dirname(os.path.realpath(__file__))  # noqa: PTH120
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    package = os.path.dirname(folder)  # noqa: PTH120
    spec = importlib.util.spec_from_file_location("provenbench", f"{package}/__init__.py")
    assert spec and spec.loader
    sys.modules["provenbench"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["provenbench"])
    importlib.import_module(f"provenbench.worker.{sys.argv[1]}").main(*sys.argv[2:])
