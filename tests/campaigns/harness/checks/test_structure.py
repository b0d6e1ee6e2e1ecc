import subprocess
import sys

import pytest

from evalhub.errors import Refusal
from tests.support import ROOT

ORDER = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "required": ["id"],
    "properties": {"id": {"$ref": "#/definitions/id"}, "parent": {"$ref": "#"}},
    "patternProperties": {r"^\p{Lu}": {"type": "integer"}},  # Python's own patterns have no \p.
    "additionalProperties": False,
    "definitions": {"id": {"type": "string", "pattern": r"^(\pL+)+$"}},
}


@pytest.mark.parametrize(
    ("reply", "passed", "said"),
    [
        ('{"id": "a", "Ç": 1, "parent": {"id": "b", "Ş": 2}}', True, "fits"),
        ('```json\n{"id": "a"}\n```', True, "fits"),
        ('{"id": "a", "parent": {"id": "' + "a" * 99 + '!"}}', False, "At $.parent.id"),
        ('{"id": "a", "B": "one"}', False, "At $.B"),
        ('{"id": "a", "extra": 1}', False, "'extra' is not allowed"),
        ("{}", False, "'id' is a required"),
        ("Sure!", False, "not JSON"),
        pytest.param("[" * 5000, False, "nested", id="deep"),
    ],
)
def test_a_reply_is_held_to_the_schema(score, reply, passed, said):
    result = score({"type": "json_schema", "schema": ORDER}, reply)
    assert result.passed is passed
    assert said in result.reason


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ("{", "not valid JSON"),
        ({"type": "text"}, "not a JSON Schema"),
        ({"items": {"pattern": "(?=a)"}}, "RE2"),
        ({"items": {"$ref": "#/own/a"}, "own": {"a": {"pattern": "("}}}, "RE2"),
        ({"items": {"$ref": "other.json"}}, "nothing is fetched"),
        ({"items": {"$ref": "#/missing"}}, "not a part"),
        ({"own": 1, "items": {"$ref": "#/own/a"}}, "cannot be followed"),
        ({"$schema": ORDER["$schema"], "dependencies": {"a": ["b"], "c": {"pattern": "("}}}, "RE2"),
        ({"$ref": "#"}, "without end"),
        ({"patternProperties": {"a": {}}, "unevaluatedProperties": False}, "unevaluatedProperties"),
    ],
)
def test_a_faulty_schema_is_refused(score, schema, said):
    with pytest.raises(Refusal, match=said):
        score({"type": "json_schema", "schema": schema})


def test_a_schema_in_another_file_is_not_read(score, tmp_path):
    other = tmp_path / "other.json"
    other.write_text("{}")
    with pytest.raises(Refusal, match="nothing is fetched"):
        score({"type": "json_schema", "schema": {"$ref": other.as_uri()}})


def test_jsonschema_stays_out_of_start_up():
    code = "import sys, campaigns.harness.checks; sys.exit('jsonschema' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0
