"""`confirm_device`: decides from a command's output whether it ran on the target's device."""

import re
from collections.abc import Sequence

from provenbench.measure.commands.metrics import quoted
from provenbench.model.facts import Device
from provenbench.model.workload import Wrong

_PCI = re.compile(
    r"(?<![0-9a-f])(?<!\d:)(?:([0-9a-f]{4,8}):)?([0-9a-f]{1,2}):([01][0-9a-f])"
    r"(?(1)(?:\.([0-7]))?|\.([0-7]))(?![0-9a-f])",
    re.IGNORECASE,
)


def confirm_device(
    pattern: str, output: str, name: str, device: Device | None, seen: Sequence[Device]
) -> None:
    """Raise Wrong unless the matches single out the device `name`, among all that were `seen`."""
    matches = list(re.finditer(pattern, output, re.MULTILINE))
    if not matches:
        raise Wrong(f"`confirm_device` does not match; the command printed {quoted(output)}")
    pci = device["pci"] if device else None
    names = {_words(name), *(_words(other["name"]) for other in seen)}
    addresses = {address for other in seen if (address := other["pci"])} | {pci or ""}
    gave_address = False
    for match in matches:
        said, line = match[min(1, match.re.groups)] or "", quoted(output + " ", match.start())
        if pci and (printed := list(_PCI.finditer(match[0]))):
            gave_address = True
            meant = {known for known in addresses if any(_is_at(p, known) for p in printed)}
            is_own = meant == {pci} and all(_is_at(p, pci) for p in printed)
        elif re.fullmatch(r"\W*\d{1,2}(\W+\d{1,2})?\W*", said):
            raise Wrong(f"`confirm_device` needs a name or a PCI address, not an index: {line}")
        else:
            is_own = _names_meant(_words(said), names) == {_words(name)}
        if not is_own:
            place = f" at {pci}" if pci else ""
            raise Wrong(f"it ran on another device than {name}{place}: it printed {line}")
    if device and not gave_address and any(_is_twin(device, other) for other in seen):
        raise Wrong(
            f"`confirm_device` cannot tell which {name} ran, since this machine has several; "
            f"have it match the card's PCI address ({pci}) too. The command printed {line}"
        )


def _words(name: str) -> str:
    """Return a name's words with a space around each, so that `A10` is not found in `A100`."""
    return " {} ".format(" ".join(re.findall(r"[^\W_]+", name.casefold())))


def _names_meant(said: str, names: set[str]) -> set[str]:
    """Return the names that are printed in full, or else those that `said` is a part of."""
    if said in names:
        return {said}
    whole = {name for name in names if name in said}
    longest = {name for name in whole if not any(name in other for other in whole - {name})}
    return longest or {name for name in names if said in name}


def _is_at(printed: re.Match[str], address: str) -> bool:
    """Compare addresses. Programs may omit the domain or the function, or pad them."""
    known = _PCI.fullmatch(address)
    return known is not None and all(
        one is None or other is None or int(one, 16) == int(other, 16)
        for one, other in zip(_fields(printed), _fields(known), strict=True)
    )


def _fields(address: re.Match[str]) -> tuple[str | None, ...]:
    return address[1], address[2], address[3], address[4] or address[5]


def _is_twin(device: Device, other: Device) -> bool:
    """Tell another card of the same name from the same card under another driver."""
    comparable = (device["pci"] and other["pci"]) or device["platform"] == other["platform"]
    same_name = _words(device["name"]) == _words(other["name"])
    return bool(same_name and comparable and device["pci"] != other["pci"])
