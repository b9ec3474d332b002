"""Writes the JSON Schemas of the plan and the policy from their .proto files.

They go in spec/schemas, or in the folder given. This mirrors config/message_reader.cc.
"""

import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2

ROOT = Path(__file__).resolve().parent.parent
PACKAGE = ".evpack.v1."
Schema = dict[str, Any]
Field = descriptor_pb2.FieldDescriptorProto

# What config/ demands beyond the types.
REQUIRED = {
    "Exposure": ["system"],
    "Plan": ["version"],
    "Policy": ["version"],
    "RateLimit": ["requests", "per"],
    "Review": ["role", "name"],
    "Sandbox": ["workspace"],
    "Sandbox.Bind": ["source"],
    "Sandbox.Proxy.Route": ["host", "to"],
    "Sandbox.Service": ["name", "command", "host", "port"],
    "Sandbox.Token": ["variable", "services"],
    "System": ["name"],
    "Tool": ["name"],
    "ToolPin": ["name"],
    "TrustedKey": ["key", "role"],
    "Waiver": ["obligation", "scope", "owner", "reason", "expires"],
    "Witness": ["key"],
}
FURTHER: dict[str, Schema] = {
    "Destinations": {
        "minProperties": 1,
        "patternProperties": {"": {"minItems": 1, "not": {"type": "null"}}},
    },
    "StopCondition": {"oneOf": [{"required": [key]} for key in ("event", "deadline", "tokens")]},
}
# The lists that a policy's `also` adds to.
ADDABLE = (
    "systems",
    "outputs",
    "accepted_credentials",
    "accepted_devices",
    "accepted_capabilities",
)
VERSION = {"description": "The version of this file's format.", "enum": [1, "1"]}

# The reader takes any scalar as text, and does not mind quotes around a number or a boolean.
SCALARS: dict[str, Schema] = {
    "text": {"type": ["string", "number", "boolean"]},
    "boolean": {"enum": [True, False, "true", "false"]},
    "count": {"type": ["integer", "string"], "minimum": 0, "pattern": "^(0|[1-9][0-9]*)$"},
    "duration": {
        "description": "A number and one of the units ms, s, m, h and d, as in `1.5h`.",
        "type": "string",
        "pattern": r"^[0-9]+(\.[0-9]+)? *(ms|s|m|h|d)$",
    },
    "time": {
        "description": "A date, which is its midnight in UTC, or RFC 3339 with an offset.",
        "type": "string",
        "pattern": r"^[0-9]{4}-[0-9]{2}-[0-9]{2}"
        r"([Tt ][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?([Zz]|[+-][0-9]{2}:[0-9]{2}))?$",
    },
}
SCALAR_OF = {
    Field.TYPE_STRING: "text",
    Field.TYPE_BYTES: "text",
    Field.TYPE_BOOL: "boolean",
    Field.TYPE_UINT32: "count",
    Field.TYPE_UINT64: "count",
    ".google.protobuf.Duration": "duration",
    ".google.protobuf.Timestamp": "time",
}


def compile_protos() -> Any:
    sources = [f"evpack/v1/{name}.proto" for name in ("plan", "policy", "sandbox")]
    options = ["--experimental_allow_proto3_optional", "--include_imports", "--include_source_info"]
    with tempfile.NamedTemporaryFile() as out:
        subprocess.check_call(["protoc", *options, "-o", out.name, *sources], cwd=ROOT / "schema")
        return descriptor_pb2.FileDescriptorSet.FromString(out.read())


def described(comment: str, schema: Schema) -> Schema:
    return {"description": comment} | schema if comment else schema


class Types:
    """Every message and enum of the package, by its name within it."""

    def __init__(self) -> None:
        self.schemas: dict[str, Schema] = dict(SCALARS)
        for file in compile_protos().file:
            if f".{file.package}." == PACKAGE:
                self.comments = {
                    tuple(place.path): " ".join(place.leading_comments.split())
                    for place in file.source_code_info.location
                }
                self.add("", (4,), file.message_type, (5,), file.enum_type)

    def add(
        self,
        scope: str,
        messages_at: tuple[int, ...],
        messages: Iterable[Any],
        enums_at: tuple[int, ...],
        enums: Iterable[Any],
    ) -> None:
        """A place is a path of field numbers and indexes in descriptor.proto."""
        for index, enum in enumerate(enums):
            self.schemas[scope + enum.name] = self.enum((*enums_at, index), enum)
        for index, message in enumerate(messages):
            name, at = scope + message.name, (*messages_at, index)
            self.schemas[name] = self.message(at, name, message)
            self.add(f"{name}.", (*at, 3), message.nested_type, (*at, 4), message.enum_type)

    def enum(self, at: tuple[int, ...], enum: Any) -> Schema:
        names, notes = [], [self.comments[at]]
        for index, value in enumerate(enum.value):
            if value.number == 0:
                continue
            name = value.name.lower().removeprefix(f"{enum.name.lower()}_")
            names += [name, name.replace("_", "-")] if "_" in name else [name]
            if comment := self.comments[at + (2, index)]:
                notes.append(f"`{name}`: {comment}")
        return described(" ".join(notes).strip(), {"enum": names})

    def message(self, at: tuple[int, ...], name: str, message: Any) -> Schema:
        properties = {
            field.name: described(self.comments[at + (2, index)], field_schema(field))
            for index, field in enumerate(message.field)
        }
        schema = {"type": "object", "properties": properties, "additionalProperties": False}
        if name in REQUIRED:
            schema["required"] = REQUIRED[name]
        return described(self.comments[at], schema | FURTHER.get(name, {}))

    def document(self, name: str, title: str, properties: Schema) -> Schema:
        top = self.schemas[name] | {"properties": properties | {"version": VERSION}}
        used: Schema = {}
        pending = references(top)
        while pending:
            if (each := pending.pop()) not in used:
                used[each] = self.schemas[each]
                pending += references(used[each])
        return {
            "$schema": "http://json-schema.org/draft-07/schema#",
            "$comment": "Generated by tools/json_schemas.py. Edit the .proto files instead.",
            "title": title,
            **top,
            "definitions": dict(sorted(used.items())),
        }


def reference(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def references(value: Any) -> list[str]:
    if isinstance(value, dict) and "$ref" in value:
        return [value["$ref"].rpartition("/")[2]]
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return [name for part in parts for name in references(part)]


def field_schema(field: Any) -> Schema:
    scalar = SCALAR_OF.get(field.type_name or field.type)
    # A type that no file can hold gets a name without a definition, and fails only if it is used.
    one = reference(scalar or field.type_name.removeprefix(PACKAGE) or Field.Type.Name(field.type))
    if field.label == Field.LABEL_REPEATED:
        return {"anyOf": [{"type": ["array", "null"], "items": one}, one]}
    if field.type == Field.TYPE_MESSAGE and not scalar:
        return {"anyOf": [one, {"type": "null"}]}
    # Draft 7 ignores a description that stands beside a reference.
    return {"allOf": [one]}


def main(folder: Path) -> None:
    types = Types()
    plan = types.schemas["Plan"]["properties"] | {"sandbox": reference("Sandbox")}
    # The harness fills these in.
    del plan["pins"]
    policy = types.schemas["Policy"]["properties"]
    also = {
        "description": "Adds to the policy's own lists, so that a file can grow at its end.",
        "type": ["object", "null"],
        "properties": {key: policy[key] for key in ADDABLE},
        "additionalProperties": False,
    }
    types.schemas["Policy"]["patternProperties"] = {"^also(_[0-9]+)?$": also}
    for name, properties in (("plan", plan), ("policy", policy)):
        schema = types.document(name.title(), f"evpack's {name}.yaml", properties)
        (folder / f"{name}.schema.json").write_text(json.dumps(schema, indent=2) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "spec" / "schemas")
