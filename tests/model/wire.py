"""Encodes records, given as dictionaries, by the schema.

An enum is its short name or a number, and a Duration or a Timestamp is nanoseconds. `raw` holds
bytes to append to a message. Keys that the schema lacks are left out.
"""

import functools
import re
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet

SCHEMA = Path(__file__).resolve().parents[2] / "schema"
TIMES = ("Duration", "Timestamp")


@dataclass
class Field:
    number: int
    # `message`, `enum`, `bool`, `string` and so on.
    type: str
    repeated: bool
    # The name of its message or enum.
    of: str
    # An enum's values, by their short names.
    values: dict


def short_names(enum):
    prefix = re.sub("(?<=.)([A-Z])", r"_\1", enum.name).upper() + "_"
    return {value.name.removeprefix(prefix).lower(): value.number for value in enum.value}


@functools.cache
def messages():
    """The fields of each message, by name."""
    command = ["protoc", "-I", SCHEMA, "--include_imports", "-o/dev/stdout"]
    files = FileDescriptorSet.FromString(
        subprocess.check_output([*command, "evpack/v1/records.proto", "evpack/v1/policy.proto"])
    ).file
    found, enums = {}, {}

    def collect(scope, nested, nested_enums):
        enums.update({scope + enum.name: short_names(enum) for enum in nested_enums})
        for message in nested:
            found[scope + message.name] = message.field
            collect(f"{scope}{message.name}.", message.nested_type, message.enum_type)

    def describe(field):
        of = re.sub(r"^\.(evpack\.v1|google\.protobuf)\.", "", field.type_name)
        kind = FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
        return Field(field.number, kind, field.label == field.LABEL_REPEATED, of, enums.get(of))

    for file in files:
        collect("", file.message_type, file.enum_type)
    return {name: {f.name: describe(f) for f in fields} for name, fields in found.items()}


def kinds():
    return [name for name, field in messages()["Record"].items() if field.type == "message"]


@functools.cache
def varint(number):
    number %= 1 << 64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def encode_field(field, value):
    if field.type == "sfixed64":
        return varint(field.number << 3 | 1) + struct.pack("<q", value)
    if field.type == "message":
        if field.of in TIMES:
            value = {"seconds": value // 10**9, "nanos": value % 10**9}
        value = encode(value, field.of)
    elif field.type not in ("string", "bytes"):
        return varint(field.number << 3) + varint(
            field.values[value] if type(value) is str else value
        )
    data = value.encode() if isinstance(value, str) else value
    return varint(field.number << 3 | 2) + varint(len(data)) + data


def encode(message, name="Record"):
    fields, parts = messages()[name], []
    for key, value in message.items():
        if field := fields.get(key):
            if field.repeated:
                parts += [encode_field(field, item) for item in value]
            elif value is not None:
                parts.append(encode_field(field, value))
    return b"".join(parts) + message.get("raw", b"")
