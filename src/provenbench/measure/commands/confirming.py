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
    pattern: str, output: str, name: str, device: Device | None, devices: Sequence[Device]
) -> None:
    """Raise Wrong unless the pattern's matches identify the device `name` among all `devices`."""
    matches = list(re.finditer(pattern, output, re.MULTILINE))
    if not matches:
        raise Wrong(f"`confirm_device` does not match; the command printed {quoted(output)}")
    pci = device["pci"] if device else None
    names = {_padded_words(name), *(_padded_words(candidate["name"]) for candidate in devices)}
    addresses = {address for candidate in devices if (address := candidate["pci"])} | {pci or ""}
    gave_address = False
    for match in matches:
        printed_name, line = (
            match[min(1, match.re.groups)] or "",
            quoted(output + " ", match.start()),
        )
        if pci and (printed := list(_PCI.finditer(match[0]))):
            gave_address = True
            matching = {
                known for known in addresses if any(_same_address(p, known) for p in printed)
            }
            is_target = matching == {pci} and all(_same_address(p, pci) for p in printed)
        elif re.fullmatch(r"\W*\d{1,2}(\W+\d{1,2})?\W*", printed_name):
            raise Wrong(f"`confirm_device` needs a name or a PCI address, not an index: {line}")
        else:
            is_target = _matching_names(_padded_words(printed_name), names) == {_padded_words(name)}
        if not is_target:
            place = f" at {pci}" if pci else ""
            raise Wrong(f"it ran on another device than {name}{place}: it printed {line}")
    if device and not gave_address and any(_is_twin(device, candidate) for candidate in devices):
        raise Wrong(
            f"`confirm_device` cannot tell which {name} ran, since this machine has several; "
            f"have it match the card's PCI address ({pci}) too. The command printed {line}"
        )


def _padded_words(name: str) -> str:
    """Return a name's words with a space around each, so that `A10` is not found in `A100`."""
    return " {} ".format(" ".join(re.findall(r"[^\W_]+", name.casefold())))


def _matching_names(printed: str, names: set[str]) -> set[str]:
    """Return the names that are printed in full, or else those that contain the printed text."""
    if printed in names:
        return {printed}
    contained = {name for name in names if name in printed}
    longest = {
        name for name in contained if not any(name in longer for longer in contained - {name})
    }
    return longest or {name for name in names if printed in name}


def _same_address(printed: re.Match[str], address: str) -> bool:
    """Compare PCI addresses. Programs may omit the domain or the function, or pad the fields."""
    known = _PCI.fullmatch(address)
    return known is not None and all(
        printed_field is None
        or known_field is None
        or int(printed_field, 16) == int(known_field, 16)
        for printed_field, known_field in zip(_fields(printed), _fields(known), strict=True)
    )


def _fields(address: re.Match[str]) -> tuple[str | None, ...]:
    return address[1], address[2], address[3], address[4] or address[5]


def _is_twin(device: Device, other: Device) -> bool:
    """Tell whether `other` is a second card of this name, not this card under another driver."""
    comparable = (device["pci"] and other["pci"]) or device["platform"] == other["platform"]
    same_name = _padded_words(device["name"]) == _padded_words(other["name"])
    return bool(same_name and comparable and device["pci"] != other["pci"])
