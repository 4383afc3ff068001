"""`clean` and `devices` in a study whose only config is named by an option."""

import pytest
from studies import HOST, POCL

from provenbench.environments.folders import packages_folder
from provenbench.environments.lockfile import find_definition, pinned


def options_for(study, form, targets):
    if form == "--config":
        return ["--config", f"targets={targets}", "--config", "workloads={w: {uses: gemm}}"]
    study.configure(targets=targets)
    (study.root / "config/config.yaml").rename(study.root / "other.yaml")
    return ["--configfile", "other.yaml"]


@pytest.mark.parametrize("form", ["--configfile", "--config"])
def test_clean_keeps_what_the_other_config_uses(study, form, tmp_path, monkeypatch):
    monkeypatch.setenv("PROVENBENCH_CACHE", str(tmp_path / "cache"))
    used, unused = (
        packages_folder(pinned(find_definition(name, study.root)), mounted=False).path
        for name in ("pocl-7", "pocl-6")
    )
    used.mkdir(parents=True)
    unused.mkdir(parents=True)
    study.command("clean", *options_for(study, form, {"cpu": POCL}))
    assert (used.exists(), unused.exists()) == (True, False)


@pytest.mark.parametrize("form", ["--configfile", "--config"])
def test_devices_names_the_other_configs_target(study, form):
    assert (
        "elsewise" in study.command("devices", *options_for(study, form, {"elsewise": HOST})).stdout
    )
