"""The JSON Schemas in docs/schemas/."""

import functools
import json

import jsonschema

from .host import REPOSITORY

SCHEMAS = {path.name: json.loads(path.read_text()) for path in (REPOSITORY / "docs/schemas").glob("*.json")}


def _inline(node, document):
    """Resolves references here, since jsonschema's own way to do so differs between its versions."""
    if isinstance(node, list):
        return [_inline(item, document) for item in node]
    if not isinstance(node, dict):
        return node
    inlined = {name: _inline(value, document) for name, value in node.items() if name not in ("$ref", "$defs")}
    if "$ref" in node:
        other, _, pointer = node["$ref"].partition("#")
        target = functools.reduce(dict.__getitem__, pointer.split("/")[1:], SCHEMAS[other or document])
        inlined["allOf"] = [*inlined.get("allOf", ()), _inline(target, other or document)]
    return inlined


@functools.cache
def validator(name):
    return jsonschema.Draft202012Validator(_inline(SCHEMAS[f"{name}.json"], f"{name}.json"))
