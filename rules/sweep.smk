import shlex
import sys

from provenbench import shipped
from provenbench.sweep import outline, stamps

# The config is read by provenbench, not by `configfile`, which would turn 3.10 into 3.1.
sweep = outline.begin(workflow)

STAMPS = str(stamps.FOLDER)
STARTED = str(stamps.STARTED)
PYTHON = f"{shlex.quote(sys.executable)} -P"  # a script must not hide a module of its name
SCRIPTS = shlex.quote(str(shipped.ROOT / "workflow/scripts"))


wildcard_constraints:
    target="[^/]+",
    workload="[^/]+",
