"""Checks each line of a file against the definition of its class in the OCSF schema."""

import json
import sys
from pathlib import Path

from jsonschema import Draft202012Validator
from ocsf_json_schema import OcsfJsonSchemaEmbedded, get_ocsf_schema

SCHEMA = get_ocsf_schema(version="1.7.0")
NAMES = {it["uid"]: name for name, it in SCHEMA["classes"].items()}
GENERATOR = OcsfJsonSchemaEmbedded(SCHEMA)

validators = {}
for line in Path(sys.argv[1]).read_text().splitlines():
    event = json.loads(line)
    name, profiles = NAMES[event["class_uid"]], event["metadata"]["profiles"]
    if name not in validators:
        schema = GENERATOR.get_class_schema(name, profiles)
        validators[name] = Draft202012Validator(schema)
    validators[name].validate(event)
    assert not validators[name].is_valid(event | {"no_such_attribute": 1})
    assert not validators[name].is_valid(event | {"activity_id": 77})
print(*sorted(validators))
