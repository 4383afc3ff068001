"""A git repository with a study in it, whose program says how long it took."""

import subprocess

from studies import TOOK, StudyFolder

ENTRY = {
    "build": {"ref": "{commit}", "command": ["sh", "-c", "grep -qv broken said.txt"]},
    "command": "cat {build}/said.txt",
    "metric": TOOK,
    "check": {"stdout": "right"},
}


class Repository(StudyFolder):
    def __init__(self, root):
        super().__init__(root)
        self.git("init", "-q", "-b", "main")
        self.write(".gitignore", "results\n.snakemake\n")

    def git(self, *words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        command = ["git", "-C", self.root, *identity, *words]
        return subprocess.check_output(command, text=True).strip()

    def commit(self, subject="a change"):
        self.git("add", "--all")
        self.git("commit", "-q", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def history(self, *times):
        """Commit each time in ms, or other text: `broken` does not build. Tag the first `v1`."""
        commits = []
        for number, ms in enumerate(times):
            self.write("said.txt", f"{ms}\n" if isinstance(ms, str) else f"right, took {ms} ms\n")
            commits.append(self.commit(f"change {number}"))
        self.git("tag", "--force", "v1", commits[0])
        return commits

    def over(self, commits, **protocol):
        entry = ENTRY | {"axes": {"commit": commits}}
        return self.configure({"w": entry}, protocol={"processes": 3} | protocol)
