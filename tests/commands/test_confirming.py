"""Invented lists of devices: no test machine has two cards of one name."""

import pytest

from provenbench.measure.commands.checking import confirm_device
from provenbench.model.workload import Wrong


def card(name, pci, platform="NVIDIA CUDA"):
    return {"name": name, "pci": pci, "platform": platform}


OWN = card("NVIDIA A100 80GB", "0000:17:00.0")
TWIN = card("NVIDIA A100 80GB", "0000:65:00.0")
OTHERS = [card("NVIDIA A10", "0000:b3:00.0"), card("NVIDIA A100", "0000:ca:00.0")]


@pytest.mark.parametrize(
    ("said", "others", "why"),
    [
        ("NVIDIA A100 80GB", OTHERS, None),
        ("nvidia a100 80gb (sm_80)", OTHERS, None),
        ("A100", [], None),
        (
            "NVIDIA A100 80GB",
            [card(OWN["name"], pci, "Vulkan") for pci in (None, OWN["pci"])],
            None,
        ),
        *((pci, [TWIN], None) for pci in ("17:00.0", "00000000:17:00.0", "0000:17:00")),
        ("NVIDIA A100 80GB at 0000:17:00.0", [TWIN], None),
        ("NVIDIA A100 80GB\nUsing 17:00.0", [TWIN], None),
        ("NVIDIA A100 80GB", [TWIN], "cannot tell which"),
        ("A100", [TWIN], "cannot tell which"),
        ("NVIDIA A100 80GB at 0000:65:00.0", [TWIN], "another device"),
        ("NVIDIA A100 80GB at 0000:65:00.0", [], "another device"),
        ("0001:17:00.0", [], "another device"),
        ("17:00.0", [card(OWN["name"], "0001:17:00.0")], "another device"),
        ("NVIDIA A10", [], "another device"),
        ("A100", OTHERS, "another device"),
        ("", [], "another device"),
        *((index, [], "not an index") for index in ("0", "#0", "0:0", "00.0", "80")),
    ],
)
def test_only_what_singles_out_the_card_confirms_it(said, others, why):
    arguments = "Using (.*)", f"Using {said}\n", OWN["name"], OWN, [OWN, *others]
    if why:
        with pytest.raises(Wrong, match=why):
            confirm_device(*arguments)
    else:
        assert confirm_device(*arguments) is None
