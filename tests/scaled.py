"""Invented results of scaling studies, with the series that a real config gives them."""

from invented import Inventor
from studies import HOST

from provenbench.records.evidence import Evidence, with_series

THREADS = {"threads": [1, 2, 4, 8]}
CROWDED = {"details": {"oversubscribed": "8 threads on 4 cores"}}


class ScalingStudy(Inventor):
    def __init__(self, template, folder):
        template = template.model_copy(deep=True)
        machine = template.provenance["machine"]
        machine["cpu"]["usable_cpus"], machine["allowance"]["cpu_quota"] = 4096, None
        super().__init__(template)
        self.folder = folder

    def configure(self, kind="strong", **entry):
        is_counted = all("threads" in case for case in entry.get("cases") or [entry["axes"]])
        entry = {"command": "true {threads}" if is_counted else "true", "check": "none"} | entry
        entry |= {"scaling": {"axis": "threads", "kind": kind}} if kind else {}
        self.study = self.folder.configure({"w": entry}, {"a": HOST, "b": HOST}).load()
        return self

    def series(self, by_count, target="a", about=None, more=None, **axes):
        """Add a result for each count. `about` and `more` are by count too."""
        for count, ms in by_count.items():
            facts = {"about": (about or {}).get(count), "more": (more or {}).get(count)}
            self.add(target, "w", ms, **facts, **axes, threads=count)
        return self

    @property
    def lines(self):
        return list(with_series(self.study.workloads["w"], self.entries))

    @property
    def evidence(self):
        return Evidence(self.lines, [])
