"""A small problem in the format of SOL-ExecBench and FlashInfer-Bench."""

import json

REFERENCE = """
import torch

def make(sizes, device):
    x = torch.rand(sizes["rows"], sizes["wide"], device=device)
    return {"x": x, "norm_weight": torch.rand(sizes["wide"], device=device), "scale": 3.0}

@torch.no_grad()
def run(x, norm_weight, scale):
    y = x * norm_weight * scale
    return y, y.sum(-1)
"""
DEFINITION = {
    "name": "scaled",
    "axes": {
        "rows": {"type": "var"},
        "half": {"type": "const", "value": 128},
        "wide": {"type": "expr", "expression": "2 * half"},
    },
    "custom_inputs_entrypoint": "make",
    "inputs": {
        "x": {"shape": ["rows", "wide"], "dtype": "float32"},
        "norm_weight": {"shape": ["wide"], "dtype": "float32"},
        "scale": {"shape": None, "dtype": "float32"},
    },
    "outputs": {
        "y": {"shape": ["rows", "wide"], "dtype": "float32"},
        "total": {"shape": ["rows"], "dtype": "float32"},
    },
    "reference": REFERENCE,
}


def line(rows, x=None, **more):
    inputs = {"x": x or {"type": "random"}, "scale": {"type": "scalar", "value": 0.5}}
    return {"uuid": f"id-{rows}", "axes": {"rows": rows}, "inputs": inputs} | more


def write_problem(study, lines, definition=DEFINITION, folder="problem"):
    study.write(f"{folder}/workload.jsonl", "".join(f"{json.dumps(each)}\n" for each in lines))
    return study.write(f"{folder}/definition.json", json.dumps(definition)).parent


def write_solution(study, name, source, file="kernel.py", **spec):
    spec = (
        {"entry_point": f"{file}::run"}
        | ({} if "language" in spec else {"languages": ["pytorch"]})
        | spec
    )
    solution = {"name": name, "spec": spec, "sources": [{"path": file, "content": source}]}
    return study.write(f"{name}.json", json.dumps(solution))
