"""The facts of the service's routes, from its OpenAPI document. The names of its schemas are not among them."""

from collections.abc import Iterator
from typing import Any

from record import REQUIRES, Fact

Json = dict[str, Any]


def facts(document: Json) -> Iterator[Fact]:
    schemas = document["components"]["schemas"]
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            yield route, "is a route"
            yield route, f"operationId {operation['operationId']}"
            for parameter in operation.get("parameters", []):
                name = f"{parameter['in']} {parameter['name']}"
                yield from _Body(schemas, is_request=True).value_facts(route, name, parameter["schema"])
                if parameter.get("required"):
                    yield route, f"{REQUIRES}{name}"
            request = operation.get("requestBody", {})
            if request.get("required"):
                yield route, f"{REQUIRES}a body"
            yield from _Body(schemas, is_request=True).content_facts(route, "request", request)
            for status, reply in operation["responses"].items():
                yield route, f"replies {status}"
                # Every route gives the same problem document, so one of them stands for all.
                if status.startswith("2") or route == "POST /api/v1/jobs":
                    yield from _Body(schemas, is_request=False).content_facts(route, status, reply)


class _Body:
    def __init__(self, schemas: dict[str, Json], is_request: bool) -> None:
        self.schemas = schemas
        self.is_request = is_request

    def content_facts(self, route: str, name: str, body: Json) -> Iterator[Fact]:
        for media_type, content in body.get("content", {}).items():
            yield route, f"{name} as {media_type}"
            yield from self.value_facts(route, name, content.get("schema", {}))

    def value_facts(self, subject: str, name: str, schema: Json) -> Iterator[Fact]:
        if "$ref" in schema:
            schema = self.schemas[schema["$ref"].rpartition("/")[2]]
        for combination in ("allOf", "anyOf", "oneOf"):
            for part in schema.get(combination, []):
                yield from self.value_facts(subject, name, part)
        types = schema.get("type", [])
        for type_ in [types] if isinstance(types, str) else types:
            if type_ != "null" or self.is_request:
                yield subject, f"{name}: {type_}"
        for value in schema.get("enum", []):
            yield subject, f"{name} may be {value}"
        if isinstance(schema.get("items"), dict):
            yield from self.value_facts(subject, f"{name}[]", schema["items"])
        if isinstance(schema.get("additionalProperties"), dict):
            yield from self.value_facts(subject, f"{name}{{}}", schema["additionalProperties"])
        for key, part in schema.get("properties", {}).items():
            inner = list(self.value_facts(f"{subject} {name}", key, part))
            yield from inner or [(f"{subject} {name}", f"{key}: any")]
        for key in schema.get("required", []):
            yield f"{subject} {name}", f"{REQUIRES}{key}" if self.is_request else f"always has {key}"
