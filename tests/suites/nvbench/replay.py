"""Stands in for `bench.cu` on a machine with two GPUs, by replaying what it wrote on an H200.

The recordings are of nvbench 66212f1, without most of the summaries. Flags are read as nvbench's
`option_parser.cu` reads them. Three more, which come first, imitate what else was seen there:
`--refuse FLAG`, `--throttled BENCHMARK` and `--device-of-cpu NUMBER`.
"""

import json
import re
import sys
from pathlib import Path

SWITCHES = ("--no-batch", "--jsonlist-benches")
SPELLINGS = {"-a": "--axis", "-b": "--benchmark", "-d": "--devices"}
OTHER_FLAGS = ("--json", "--timeout", "--min-time", "--min-samples", "--stopping-criterion")
IMITATIONS = ("--refuse", "--throttled", "--device-of-cpu")


def load(name: str) -> dict:
    return json.loads(Path(__file__).with_name(name).read_text())


def scopes_of(arguments: list[str]) -> list[list[tuple[str, str]]]:
    """Return the flags before the first `--benchmark`, then those from each `--benchmark` on."""
    scopes, words = [[]], iter(arguments)
    for word in words:
        flag = SPELLINGS.get(word, word)
        is_known = flag in (*SWITCHES, *SPELLINGS.values(), *OTHER_FLAGS, *IMITATIONS)
        if not is_known or ("--refuse", flag) in scopes[0]:
            sys.exit(f"option_parser.cu:557: Unrecognized command-line argument: `{flag}`.")
        if flag == "--benchmark":
            scopes.append([])
        scopes[-1].append((flag, "" if flag in SWITCHES else next(words)))
    return scopes


def values_of(specification: str) -> list[str]:
    if listed := re.fullmatch(r"\[\s*([^]]+?,[^]]+?)\s*\]", specification):
        return re.findall(r"\s*([^,]+?)\s*(?:,|$)", listed[1])
    if single := re.fullmatch(r"\[?\s*([^],:]+?)\s*\]?", specification):
        return [single[1]]
    sys.exit(f"Invalid axis value spec: {specification}")


def selected(states: list[dict], specification: str) -> list[dict]:
    name, flags, values = re.fullmatch(r"([^[:]+?)(?:\[(.*?)\])?=(.+)", specification).groups()
    found = []
    for text in values_of(values):
        wanted = 2 ** int(text) if flags == "pow2" else text
        for state in states:
            (value,) = (value for value in state["axis_values"] if value["name"] == name)
            parse = str if value["type"] == "string" else float
            if parse(value["value"]) == parse(wanted):
                found.append(state)
                if text == "Bytes":  # nvbench selects only the first type of a name
                    break
    return found


def run(recorded: list[dict], flags: list[tuple[str, str]]) -> dict:
    given, names = dict(flags), [benchmark["name"] for benchmark in recorded]
    number = re.match(r"\d+", given["--benchmark"])
    benchmark = recorded[int(number[0]) if number else names.index(given["--benchmark"])]
    states = benchmark["states"]
    axes = {re.split("[=[]", value)[0]: value for flag, value in flags if flag == "--axis"}
    for specification in axes.values():
        states = selected(states, specification)
    if given.get("--throttled") == benchmark["name"] and "--timeout" in given:
        no_samples = {"tag": "nv/cold/sample_size", "data": [{"name": "value", "value": "0"}]}
        no_mean = {"tag": "nv/cold/time/gpu/mean", "data": [{"name": "value", "value": "-nan"}]}
        states = [state | {"summaries": [no_samples, no_mean]} for state in states]
    if not benchmark["devices"]:
        device = int(given.get("--device-of-cpu", 0))
        return benchmark | {"states": [state | {"device": device} for state in states]}
    devices = [0, 1] if given.get("--devices", "all") == "all" else [int(given["--devices"])]
    states = [
        state | {"device": device, "name": state["name"].replace("=0", f"={device}", 1)}
        for device in devices
        for state in states
    ]
    return benchmark | {"devices": devices, "states": states}


def main() -> None:
    common, *scopes = scopes_of(sys.argv[1:])
    print("A banner of the program's {own}")
    if "--jsonlist-benches" in sys.argv:
        print(json.dumps(load("listing.json"), indent=2))
        return
    report = load("report.json")
    report["devices"].append({"id": 1, "name": "Second GPU"})
    report["benchmarks"] = [run(report["benchmarks"], common + flags) for flags in scopes]
    fault = {}  # after an illegal address, every later state on the GPU throws
    for benchmark in report["benchmarks"]:
        for state in benchmark["states"] if benchmark["devices"] else ():
            state |= fault
            if "cudaErrorIllegalAddress" in state.get("skip_reason", ""):
                fault = {key: state[key] for key in ("summaries", "is_skipped", "skip_reason")}
    Path(sys.argv[sys.argv.index("--json") + 1]).write_text(json.dumps(report))


if __name__ == "__main__":
    main()
