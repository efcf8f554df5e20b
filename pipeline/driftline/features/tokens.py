"""Text and lists as tokens: 32-bit hashes of words, word pairs, word stems and list items."""

import re
import unicodedata
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import numpy as np

from driftline.events.rows import Coded, flatten
from driftline.events.values import LONGEST_DOCUMENT, MISSING_WORDS, as_text
from driftline.kernels.arrays import F64, I32, I64, U8
from driftline.kernels.compiler import inlined, kernel
from driftline.kernels.hashing import text_key
from driftline.kernels.numerics import mix

MOST_TOKENS = 512
"""In one event. Its text and list fields share them equally."""
_STEM_BYTES = 5
_SEPARATOR = 0
_ITEM_SEPARATORS = re.compile(r"[,;|]|'\s+'")
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff"
_NON_ASCII_WORD = re.compile(
    rf"[{_UNSPACED}]|(?:(?![{_UNSPACED}])[^\W_]|[\u0300-\u036f\u0900-\u0dff])+"
)
"""Scripts without spaces give a word for each character. Combining marks stay in their word."""
_ASCII_WORDS = bytes(ord(chr(c).lower()) if c < 128 and chr(c).isalnum() else 0 for c in range(256))
_FNV_PRIME = 0x100000001B3


class Tokens(NamedTuple):
    """For each row, a run of `hashes`. Those of list items are negative."""

    hashes: I32
    starts: I64
    stops: I64


class _Documents(NamedTuple):
    """One field's distinct values, as words or items with a zero byte after each."""

    content: U8
    edges: I64
    codes: I32
    seed: int
    is_text: bool


def list_items(text: str) -> list[Any]:
    """A JSON array's items, or else those between commas, semicolons or bars."""
    if text.startswith("["):
        with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            return msgspec.json.decode(text, type=list[Any])
    items = (item.strip(" ()[]{}'\"") for item in _ITEM_SEPARATORS.split(text))
    return list(filter(None, items))


def _words(text: str) -> bytes:
    if text.isascii():
        return text.encode().translate(_ASCII_WORDS)
    plain = unicodedata.normalize("NFKC", text).casefold()
    return "\0".join(_NON_ASCII_WORD.findall(plain)).encode()


def _items(items: list[Any]) -> bytes:
    """An item that is an object gives a token for each of its fields."""
    names: list[str] = []
    for item in items:
        if type(item) is dict:
            names += [f"{name}={as_text(value)}" for name, value in flatten(item)]
        else:
            names.append(as_text(item).strip())
    return "\0".join(names).casefold().encode(errors="replace")


def tokenise(fields: dict[str, tuple[Coded, bool]], share: int) -> tuple[Tokens, dict[str, F64]]:
    """Each field has its cells, and whether they are text. Also gives their lengths, by name.

    A field gives at most `share` tokens a row.
    """
    size = len(next(iter(fields.values()))[0].codes)
    documents, lengths, room = [], {}, np.zeros(size, np.int64)
    for name, (cells, is_text) in fields.items():
        texts = [text.strip()[:LONGEST_DOCUMENT] for text in cells.values]
        texts = ["" if len(t) < 5 and t.lower() in MISSING_WORDS else t for t in texts]
        if is_text:
            parts, counts = list(map(_words, texts)), [len(text.split()) for text in texts]
        else:
            items = list(map(list_items, texts))
            parts, counts = list(map(_items, items)), list(map(len, items))
        present = [count if text else np.nan for text, count in zip(texts, counts, strict=True)]
        lengths[f"{'words' if is_text else 'length'}({name})"] = cells.lookup(
            present, np.nan, float
        )
        edges = np.cumsum([0, *(len(part) + 1 for part in parts)])
        room += np.minimum(np.append(np.diff(edges), 0)[cells.codes], share)
        content = np.frombuffer(bytearray(b"\0".join(parts) + b"\0"), np.uint8)
        documents.append(_Documents(content, edges, cells.codes.copy(), text_key(name), is_text))
    starts = np.cumsum(room) - room
    tokens = Tokens(np.zeros(room.sum(), np.int32), starts, starts.copy())
    for field in documents:
        _add_field(field, share, tokens)
    return tokens, lengths


def item_names(field: str, text: str) -> dict[int, str]:
    """The items of one list, by token."""
    names = _items(list_items(text.strip()[:LONGEST_DOCUMENT])).split(b"\0")
    found, out = {}, np.zeros(1, np.int32)
    for name in filter(None, names):
        _hash_words(np.frombuffer(bytearray(name + b"\0"), np.uint8), text_key(field), False, out)
        found[out.item()] = name.decode()
    return found


@kernel
def _add_field(field: _Documents, share: int, tokens: Tokens) -> None:
    for row in range(len(field.codes)):
        code = field.codes[row]
        if code >= 0:
            content = field.content[field.edges[code] : field.edges[code + 1]]
            out = tokens.hashes[tokens.stops[row] :][: min(share, len(content))]
            tokens.stops[row] += _hash_words(content, field.seed, field.is_text, out)


@inlined
def _hash_words(content: U8, seed: int, is_text: bool, out: I32) -> int:
    count, length, word, stem, previous = 0, 0, seed, 0, 0
    for byte in content:
        if byte != _SEPARATOR:
            word, length = (word ^ int(byte)) * _FNV_PRIME, length + 1
            stem = word if length == _STEM_BYTES else stem
        elif length:
            count = _append(out, count, word, is_text)
            if is_text and previous:
                count = _append(out, count, word + mix(previous), is_text)
            if is_text and length > _STEM_BYTES:
                count = _append(out, count, stem, is_text)
            previous, word, length = word, seed, 0
    return count


@inlined
def _append(out: I32, count: int, value: int, is_text: bool) -> int:
    if count == len(out):
        return count
    out[count] = mix(value) % 2**31 - (0 if is_text else 2**31)
    return count + 1
