"""Our .proto files say what Hadoop's own descriptors say, about every field that we keep."""

import subprocess

import pytest
from google.protobuf.descriptor_pb2 import FieldDescriptorProto, FileDescriptorSet

from drive import CLUSTER
from hadoop_rpc import describe

# For each of our files, the packages in which Hadoop has its messages.
PACKAGES = {
    "rpc": ["hadoop.common"],
    "hdfs": ["hadoop.hdfs"],
    "hdfs_write": ["hadoop.hdfs"],
    "yarn": ["hadoop.yarn"],
    "yarn_service": ["hadoop.yarn"],
}


def plain(name: str) -> str:
    """Without the differences that are ours to choose: "Proto" at the end, letter case and underscores."""
    return ".".join(part.removesuffix("Proto") for part in name.split(".")).replace("_", "").lower()


def definitions(parent, prefix: str = ""):
    """Yields (name within the package, definition) for messages and enums, nested ones too."""
    for enum in parent.enum_type:
        yield prefix + enum.name, enum
    for message in parent.nested_type if prefix else parent.message_type:
        yield prefix + message.name, message
        yield from definitions(message, f"{prefix}{message.name}.")


def shape(field) -> dict:
    return {
        "name": plain(field.name),
        "type": (field.type, plain(field.type_name.rsplit(".", 1)[-1])),
        "repeated": field.label == field.LABEL_REPEATED,
        "packed": field.options.packed,
    }


def default(field) -> str:
    """Leaves out enums, whose first value is the default without saying so."""
    implied = field.default_value in ("0", "false") or field.type == field.TYPE_ENUM
    return "" if implied else field.default_value


def differences(ours, theirs):
    if hasattr(ours, "value"):
        known = {(value.name, value.number) for value in theirs.value}
        yield from (
            f"has no {value.name} = {value.number}"
            for value in ours.value
            if (value.name, value.number) not in known
        )
        return
    fields = {field.number: field for field in theirs.field}
    for field in ours.field:
        other = fields.get(field.number, FieldDescriptorProto())
        if shape(field) != shape(other):
            yield f"field {field.number} is {shape(other)}, not {shape(field)}"
        elif field.label == field.LABEL_OPTIONAL and default(field) != default(other):
            yield f"{field.name} has the default {other.default_value!r}"


@pytest.fixture(scope="module")
def hadoop(tmp_path_factory) -> FileDescriptorSet:
    path = tmp_path_factory.mktemp("proto") / "hadoop.set"
    subprocess.run([CLUSTER, "proto", "--set", path], check=True, timeout=600)
    return FileDescriptorSet.FromString(path.read_bytes())


def check(hadoop: FileDescriptorSet, ours, packages: list[str]) -> list[str]:
    files = [file for file in hadoop.file if file.package in packages]
    theirs = {plain(name): definition for file in files for name, definition in definitions(file)}
    return [
        f"{name}: {difference}"
        for name, definition in definitions(ours)
        for difference in (
            differences(definition, theirs[plain(name)]) if plain(name) in theirs else ["is unknown"]
        )
    ]


@pytest.mark.parametrize("name", PACKAGES)
def test_file_agrees_with_hadoop(hadoop, name):
    ours = describe(name).file[-1]
    assert ours.message_type
    assert check(hadoop, ours, PACKAGES[name]) == []


def test_wrong_field_number_is_noticed(hadoop):
    ours = describe("yarn").file[-1]
    ours.message_type[0].field[0].number = 2
    assert len(check(hadoop, ours, PACKAGES["yarn"])) == 1
