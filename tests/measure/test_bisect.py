import pytest

pytestmark = pytest.mark.system
WRONG = "took 1 ms"


@pytest.mark.parametrize(
    ("times", "status", "place", "kind", "ratio", "skipped"),
    [
        ([100, 100, 100, 100, "broken", 100, 106, 106], "found", 6, "slower", 1.06, [4]),
        ([100, 110], "found", 1, "slower", 1.1, []),
        ([100, 103, 103, 103, 120, 120], "found", 4, "slower", 120 / 103, []),
        ([100, 100, 200, WRONG, WRONG], "found", 3, "wrong", None, []),
        ([100, 150, 101], "no-change", None, None, 1.01, []),
        ([100, 100, "broken", 110, 110], "inconclusive", None, "slower", 1.1, [2]),
        (["broken", 100], "inconclusive", None, None, None, [0]),
        ([100, 100, "broken"], "inconclusive", None, None, 1, [2]),
    ],
)
def test_answer(repository, times, status, place, kind, ratio, skipped):
    commits = repository.history(*times)
    words = "bisect", "commit", "v1", "main"
    found = repository.over("main").json(*words, status=int(status == "inconclusive"))
    assert (found["status"], found["kind"]) == (status, kind)
    assert found["commit"] == (place and commits[place])
    assert found["ratio"] == (ratio and pytest.approx(ratio))
    assert found["skipped"] == [commits[index] for index in skipped]
    assert found["candidates"] == (commits[2:4] if kind and not place else [])
    if status == "found" and kind == "slower":
        sides = " ".join(f"commit={commit[:12]}" for commit in commits[place - 1 : place + 1])
        assert found["explain"].startswith(f"provenbench explain {sides} --workload ")
    else:
        assert found["explain"] is None


def test_a_slow_creep_names_no_commit(repository):
    repository.history(100, 102, 104, 106, 108)
    said = repository.over("main").command("bisect", "commit", "v1", "main", status=1).stdout
    assert said.startswith("Inconclusive: no single commit was confirmed")
