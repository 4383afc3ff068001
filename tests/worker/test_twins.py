"""Identical cards under Vulkan, against mock replies of its loader and of wgpu."""

from types import SimpleNamespace

import pytest
import wgpu
from wgpu.backends.wgpu_native import extras

from provenbench.model.workload import Skip
from provenbench.worker.backends import vulkan
from provenbench.worker.discovery import adapters


def listed(order, with_address=True):
    """The adapters of a loader that lists these cards. `i` is another model."""
    return adapters.distinct(
        [
            (card.encode(), {"name": name_of(card), "pci": card if with_address else None})
            for card in order
        ]
    )


def name_of(card):
    return "integrated" if card == "i" else "twin"


@pytest.fixture
def opened(monkeypatch):
    monkeypatch.setattr(extras, "set_instance_extras", lambda **_: None)

    def opened(adapter, order):
        found = [
            SimpleNamespace(
                info={"device": name_of(card)},
                features=[],
                request_device_sync=lambda required_features, card=card: card,
            )
            for card in order
        ]
        monkeypatch.setattr(wgpu.gpu, "enumerate_adapters_sync", lambda: found)
        return vulkan._open_adapter(adapter["name"], adapter["rank"], adapter["namesakes"])

    return opened


@pytest.mark.parametrize("order", ["ab", "aabb", "abab", "iibbaa", "aaibb"])
@pytest.mark.parametrize("card", "ab")
def test_the_targets_own_card_is_opened_however_often_it_is_listed(opened, order, card):
    (adapter,) = adapters.of_device({"type": "gpu", "name": "twin", "pci": card}, listed(order))
    assert opened(adapter, order) == card


def test_card_is_refused_when_wgpu_hides_its_twin(opened):
    with pytest.raises(Skip, match="cannot be told from its twin"):
        opened(listed("ab")[0], "b")


def test_twins_without_an_address_stay_two():
    assert len(listed("aabb", with_address=False)) == 2
