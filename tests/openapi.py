"""Checks the tests' requests to a daemon, and the responses, against `docs/openapi.yaml`."""

import json
import re
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

import yaml
from jsonschema import Draft202012Validator
from referencing import Registry
from referencing.jsonschema import DRAFT202012

DOCS = Path(__file__).parents[1] / "docs"
SPEC = yaml.safe_load((DOCS / "openapi.yaml").read_text("utf-8"))
EVENTS = json.loads((DOCS / "events.schema.json").read_text("utf-8"))
REGISTRY = Registry().with_resources(
    (f"file:///{name}", DRAFT202012.create_resource(content))
    for name, content in (("openapi.yaml", SPEC), ("events.schema.json", EVENTS))
)
OPERATIONS = {
    (method.upper(), path)
    for path, item in SPEC["paths"].items()
    for method in item.keys() - {"parameters"}
}


def operation_of(method, target):
    """Return the documented (method, path template) that matches a request, or None."""
    for verb, path in OPERATIONS:
        if verb == method and re.fullmatch(re.sub("{.*?}", "[^/]+", path), urlsplit(target).path):
            return method, path
    return None


def check(method, target, sent, status, kind, body):
    """Assert that a request and its response agree with the OpenAPI description.

    A request that the description forbids must not succeed. `sent` is the request's body, and
    `kind` and `body` are the response's content type and text. Undocumented routes are not checked.
    """
    if not (operation := operation_of(method, target)):
        return
    place = f"#/paths/{quote(operation[1].replace('/', '~1'))}/{method.lower()}"
    described = _at(place)[1]
    if status < 300:
        names = {_followed(None, item)[1]["name"] for item in described.get("parameters", ())}
        assert parse_qs(urlsplit(target).query).keys() <= names | {"token"}
        if "requestBody" in described:
            _validate(_at(f"{place}/requestBody")[0], sent)
    code = status if status < 300 or str(status) in described["responses"] else "default"
    place, response = _at(f"{place}/responses/{code}")
    assert kind in response["content"] if "content" in response else not body
    if body and kind == "application/json":
        _validate(place, body)


def _at(place):
    """Return the location and content at a JSON pointer into the description, following `$ref`."""
    return _followed(place, REGISTRY.resolver("file:///openapi.yaml").lookup(place).contents)


def _followed(place, content):
    """Return (location, content) unchanged, or the target of the content's `$ref` if it has one."""
    return _at(content["$ref"]) if "$ref" in content else (place, content)


def _validate(place, text):
    """Validate JSON text against the schema of the request body or response at `place`."""
    validate(json.loads(text), f"openapi.yaml{place}/content/application~1json/schema")


def validate(content, schema):
    """Validate decoded JSON against a schema, given as a file name in docs/ and a JSON pointer."""
    Draft202012Validator({"$ref": f"file:///{schema}"}, registry=REGISTRY).validate(content)
