"""What one machine's Slurm cannot show: replies and devices here are invented."""

import errno
import fcntl
import os
import stat
from types import SimpleNamespace

import pytest

from provenbench.files.layout import Results
from provenbench.model.errors import MachineFault
from provenbench.provenance import probe
from provenbench.study.config import Target
from provenbench.sweep import cluster
from provenbench.worker.discovery import selection

GPU = {"device": {"type": "gpu"}}
ON_CLUSTER = Target.model_validate(GPU | {"slurm": {"gpus": "1"}})


def card(bus, name="H100"):
    facts = dict.fromkeys(("platform", "driver", "compiler", "opencl_version"), "x")
    facts |= {"type": "gpu", "compute_units": 132, "memory_bytes": 2**36}
    return facts | {"name": name, "pci": bus and f"0000:{bus}:00.0"}


def test_one_of_a_node_s_identical_cards_is_chosen_and_found_again():
    cards = [card(bus) for bus in ("ca", "17", "65", "e3")]
    (chosen,) = probe.one_of_identical(ON_CLUSTER, cards)
    assert chosen == card("17")
    assert selection.chosen(probe.selector_of(ON_CLUSTER, chosen), cards) == [chosen]


@pytest.mark.parametrize(
    ("target", "cards"),
    [
        (Target.model_validate(GPU), [card("17"), card("65")]),
        (ON_CLUSTER, [card("17"), card("65", "A100")]),
        (ON_CLUSTER, [card(None), card("65")]),
        (ON_CLUSTER, []),
    ],
)
def test_any_other_choice_of_card_is_the_user_s(target, cards):
    assert probe.one_of_identical(target, cards) == cards


@pytest.mark.parametrize(
    ("age", "storage", "command"),
    [
        (300, "(null)", "squeue"),
        (300, "accounting_storage/slurmdbd", "squeue"),
        (60, "accounting_storage/slurmdbd", "sacct"),
        (60, "accounting_storage/none", None),
        (0, "(null)", None),
    ],
)
def test_no_job_s_end_can_be_missed(study, monkeypatch, age, storage, command):
    reply = f"AccountingStorageType   = {storage}\nMinJobAge               = {age} sec"
    study.write("scontrol", f"#!/bin/sh\necho '{reply}'\n")
    study.write("sacct", "#!/bin/sh\n")
    monkeypatch.setenv("PATH", str(study.root))
    settings = SimpleNamespace(status_command="squeue")
    if command:
        cluster.follow_jobs_reliably(settings)
        assert settings.status_command == command
    else:
        with pytest.raises(MachineFault, match=f"MinJobAge={age} and no accounting"):
            cluster.follow_jobs_reliably(settings)


def test_study_is_held_by_a_lock_that_nfs_passes_on(tmp_path):
    with (
        Results(tmp_path).locked(),
        (tmp_path / ".lock").open("r+") as file,
        pytest.raises(BlockingIOError),
    ):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_server_with_no_locks_is_named(tmp_path, monkeypatch, capsys):
    def flock(descriptor, _):
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", flock)
    with Results(tmp_path).locked():
        assert "other machines are not kept out" in capsys.readouterr().err
