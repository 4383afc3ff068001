import os

import pytest

from provenbench.files.layout import Results
from provenbench.records.store import Store


@pytest.mark.parametrize("owner", [True, False])
def test_records_come_by_age_wherever_their_dates_stand(study, tmp_path, monkeypatch, owner):
    """The labels push the date, a byte at a time, across the end of the first read."""
    study.says("right, took 1 ms").measure()
    (template,), store = study.records(), Store(Results(tmp_path / "other"))
    dates = [f"2026-01-01T00:00:00.{n:06}Z" for n in range(200)]
    for n, date in enumerate(dates):
        changes = {"id": f"{n * 37 % 200:016x}", "date": date, "label": "x" * (850 - n)}
        store.add(template.model_copy(update=changes))

    def as_another_user(path, flags, really=os.open):
        if flags & os.O_NOATIME:
            raise PermissionError
        return really(path, flags)

    with monkeypatch.context() as patch:
        if not owner:
            patch.setattr(os, "open", as_another_user)
        assert [record.date for record in store.by_age(store.paths())] == dates
