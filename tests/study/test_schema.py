import json

import jsonschema
import pytest
import yaml

from provenbench.files import shipped
from provenbench.study.schema import schema_text

SCHEMA = shipped.ROOT / "config/config.schema.json"
CONFIGS = [*shipped.ROOT.glob("config/*.yaml"), *shipped.ROOT.glob("[be]*/*/config/*.yaml")]


def validate(text):
    """As an editor does, for which a date is text."""
    config = json.loads(json.dumps(yaml.safe_load(text), default=str))
    jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text())).validate(config)


def test_published_schema_is_current():
    assert SCHEMA.read_text() == schema_text(), f"run `provenbench schema > {SCHEMA}`"


@pytest.mark.parametrize("path", CONFIGS, ids=lambda path: "/".join(path.parts[-3::2]))
def test_shipped_config_fits_the_schema_and_loads(study, path):
    validate(path.read_text())
    for other in path.parents[1].iterdir():
        if other.name != "config":
            (study.root / other.name).symlink_to(other)
    study.write("config/config.yaml", path.read_text())
    assert study.load().workloads


@pytest.mark.parametrize(
    "target", ["{devise: {}}", "{runtime: podman}", "{optional: [1]}", "{slurm: {minutes: soon}}"]
)
def test_schema_refuses_mistakes(target):
    with pytest.raises(jsonschema.ValidationError):
        validate(f"targets: {{a: {target}}}\nworkloads: {{}}")
