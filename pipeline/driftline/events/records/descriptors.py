"""Protobuf schemas as descriptors, whether a registry gives them serialized or as `.proto` text."""

import re
import subprocess
import sys
import tempfile
from base64 import b64decode
from contextlib import suppress
from pathlib import Path
from typing import Any

# Puts in the default pool the standard imports, which registries know without storing them.
import confluent_kafka.schema_registry.protobuf  # noqa: F401
from google.protobuf import descriptor_pool
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from driftline.errors import ConfigError

_BASE64 = re.compile(r"[A-Za-z0-9+/=\r\n]*")
_IMPORT = re.compile(r"""\bimport\s*(?:public|weak)?\s*["']([^"']+)["']""")
_META_FILE = "confluent/meta.proto"
_META_OPTION = re.compile(r"\(\s*\.?confluent\.\w+_meta\s*\)")
_MAP_ENTRY = re.compile(r"\boption\s+map_entry\b")
_MAP_MARK = "no_standard_descriptor_accessor"
"""Older registries print `option map_entry`, which protoc refuses. This option carries it."""
_SOURCE = "registry-schema.proto"
_COMPILE_SECONDS = 60


class Descriptors:
    """The files of one schema. Add each after those that it imports."""

    def __init__(self) -> None:
        self.pool = descriptor_pool.DescriptorPool()
        self._files: dict[str, Any] = {}

    def add(self, name: str, text: str) -> Any:
        if _BASE64.fullmatch(text):
            return self._add_file(name, FileDescriptorProto.FromString(b64decode(text)))
        if _META_OPTION.search(text) and _META_FILE not in _IMPORT.findall(text):
            text += f'\nimport "{_META_FILE}";'  # Confluent's parser does not ask for it
        for needed in _IMPORT.findall(text):
            self._add_standard(needed)
        source, marked = _MAP_ENTRY.subn(f"option {_MAP_MARK}", text)
        file = _compile(name, source, list(self._files.values()))
        if marked:
            _restore_map_entries(file.message_type)
        return self._add_file(name, file)

    def _add_file(self, name: str, file: Any) -> Any:
        file.name = name
        for needed in file.dependency:
            self._add_standard(needed)
        if name not in self._files:
            self.pool.Add(file)
            self._files[name] = file
        return file

    def _add_standard(self, name: str) -> None:
        if name not in self._files:
            with suppress(KeyError):  # protoc or the pool names an import that is missing
                known = descriptor_pool.Default().FindFileByName(name)
                self._add_file(name, FileDescriptorProto.FromString(known.serialized_pb))


def _compile(name: str, text: str, imports: list[Any]) -> Any:
    """Imports go in as descriptors, so no name from the registry becomes a path."""
    command = [sys.executable, "-m", "grpc_tools.protoc", "--proto_path=.", _SOURCE]
    command += ["--descriptor_set_in=imports", "--descriptor_set_out=compiled"]
    try:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, _SOURCE).write_text(text, encoding="utf-8")
            Path(folder, "imports").write_bytes(FileDescriptorSet(file=imports).SerializeToString())
            done = subprocess.run(
                command, cwd=folder, capture_output=True, timeout=_COMPILE_SECONDS
            )
            if done.returncode == 0:
                return FileDescriptorSet.FromString(Path(folder, "compiled").read_bytes()).file[0]
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _cannot_compile(str(error)) from None
    output = done.stderr.decode(errors="replace").splitlines()
    if errors := [line for line in output if _SOURCE in line and "warning" not in line.lower()]:
        raise ValueError(errors[0].replace(_SOURCE, name))
    raise _cannot_compile(output[-1] if output else f"exit status {done.returncode}")


def _cannot_compile(cause: str) -> ConfigError:
    return ConfigError(
        f"The Schema Registry gives .proto text, and protoc cannot be run on it ({cause}). "
        "Check that grpcio-tools is installed, and that TMPDIR is writable."
    )


def _restore_map_entries(messages: Any) -> None:
    for message in messages:
        if getattr(message.options, _MAP_MARK):
            message.options.map_entry = True
        _restore_map_entries(message.nested_type)
