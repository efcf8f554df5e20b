"""A `State` as it is stored: with its version, and with each array's dtype and shape."""

import hashlib
from typing import Any, TypeVar

import msgspec
import numpy as np

import driftline.storage.upgrades  # noqa: F401 (registers them)
from driftline.errors import StoredStateError
from driftline.kernels.state import ArrayField, Field, NestedField, ScalarField, State
from driftline.storage.versions import UPGRADES, Fields

S = TypeVar("S", bound=State)
_DIGESTS: dict[type[State], str] = {}


class StoredState(msgspec.Struct, array_like=True, gc=False):
    version: int = 1
    values: dict[str, Any] = {}
    arrays: dict[str, tuple[str, tuple[int, ...], memoryview]] = {}
    states: dict[str, "StoredState"] = {}


def version_of(kind: type[State]) -> int:
    return len(UPGRADES.get(kind.__name__, ())) + 1


def pack(state: State) -> StoredState:
    """Arrays are views: serialize the result before the state changes."""
    stored = StoredState(version_of(type(state)))
    for name, field in state._fields.items():
        if field.is_scratch:
            continue
        value = getattr(state, name)
        if isinstance(field, ArrayField):
            stored.arrays[name] = field.dtype_name, value.shape, value.data
        elif isinstance(field, NestedField):
            stored.states[name] = pack(value)
        else:
            stored.values[name] = value
    return stored


def opened(stored: StoredState) -> Fields:
    fields = Fields(stored.values)
    fields.version = stored.version
    for name, (dtype, shape, data) in stored.arrays.items():
        try:
            fields[name] = np.frombuffer(data, dtype).reshape(shape).copy()
        except (TypeError, ValueError) as error:
            raise StoredStateError(f"The stored array {name} is corrupt: {error}.") from None
    fields.update((name, opened(inner)) for name, inner in stored.states.items())
    return fields


def restore(state: S, stored: StoredState | Fields) -> S:
    """Fill in a new state of the same shape. It keeps its scratch fields, and any newer ones."""
    fields, kind = opened(stored) if isinstance(stored, StoredState) else stored, type(state)
    if fields.version > version_of(kind):
        raise StoredStateError(
            f"The stored {kind.__name__} has version {fields.version}, and this Driftline reads "
            f"up to {version_of(kind)}. Upgrade Driftline."
        )
    for upgrade in UPGRADES.get(kind.__name__, [])[fields.version - 1 :]:
        upgrade(fields)
    for name in fields.keys() - kind._fields.keys():
        raise _misfit(kind, f"it has a field {name}")
    for name, field in kind._fields.items():
        if name in fields and not field.is_scratch:
            _restore_field(state, field, fields[name])
        elif not field.has_default:
            raise _misfit(kind, f"it lacks {name}")
    return state


def _restore_field(state: State, field: Field, value: Any) -> None:
    """Kernels check neither types nor indices, so nothing is cast here."""
    if isinstance(field, ArrayField):
        fits = type(value) is np.ndarray and (value.dtype, value.ndim) == (field.dtype, field.ndim)
    else:
        wanted = Fields if isinstance(field, NestedField) else field.hint
        fits = type(field) is Field or type(value) is wanted
    if not fits:
        raise _misfit(type(state), f"{field.name} is not of the type {_type_of(field)}")
    if isinstance(field, NestedField):
        restore(getattr(state, field.name), value)
        return
    try:
        field.__set__(state, msgspec.convert(value, field.hint) if type(field) is Field else value)
    except msgspec.ValidationError as error:
        raise _misfit(type(state), f"{field.name}: {error}") from None


def _misfit(kind: type[State], how: str) -> StoredStateError:
    return StoredStateError(
        f"The stored {kind.__name__} does not fit this version: {how}. "
        "Open it with the version of Driftline that wrote it."
    )


def _type_of(field: Field) -> str:
    if isinstance(field, ArrayField):
        return f"{field.dtype}[{field.ndim}]"
    if isinstance(field, ScalarField):
        return str(field.hint.__name__)
    return "state" if isinstance(field, NestedField) else "object"


def layouts(kind: type[State], path: str) -> dict[str, tuple[int, dict[str, str]]]:
    """The version and the stored fields' types, of a state and of those within it, by path."""
    stored = [field for field in kind._fields.values() if not field.is_scratch]
    found = {path: (version_of(kind), {field.name: _type_of(field) for field in stored})}
    for field in stored:
        if isinstance(field, NestedField):
            found |= layouts(field.hint, f"{path}.{field.name}")
    return found


def layout_digest(state: State) -> str:
    """Equal for two stored states only if either one opens wherever the other does."""
    if (kind := type(state)) not in _DIGESTS:
        _DIGESTS[kind] = hashlib.sha256(msgspec.json.encode(layouts(kind, ""))).hexdigest()[:8]
    return _DIGESTS[kind]
