import pytest


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("axes: {n: [1,000, 2,000]}", "`000` is repeated, and makes one case; a comma separates"),
        ("axes: {n: [4,096]}", "a comma separates values"),
        ("axes:\n      n: 10, 20", "`10, 20` is one value"),
        ("cases: [{n: 1}, {n: 1}]", "this case is repeated"),
        ('axes: {n: ["10, 20"]}', None),
        ("axes: {n: [1, 100, 200]}", None),
    ],
)
def test_a_likely_slip_in_an_axis_gets_a_warning(study, capsys, lines, said):
    workload = f"workloads:\n  w:\n    command: echo {{n}}\n    check: {{stdout: x}}\n    {lines}\n"
    study.write("config/config.yaml", "targets: {cpu: {environment: host}}\n" + workload)
    study.load()
    warned = capsys.readouterr().err
    assert said in warned if said else warned == ""
