"""The one binary encoding, used on the wire and in the store."""

import os
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


class Text(str):
    """A string that may hold any bytes, as surrogate escapes: an argument, a path, a table's cell."""

    __slots__ = ()

    @classmethod
    def of(cls, raw: bytes) -> "Text":
        return cls(os.fsdecode(raw))


def _restore_text(_: type, raw: Any) -> Text:
    return Text.of(raw)


encode = msgspec.msgpack.Encoder(enc_hook=os.fsencode).encode
_decoders: dict[object, msgspec.msgpack.Decoder[Any]] = {}


def decode_any(data: bytes | bytearray | memoryview | msgspec.Raw, shape: object) -> Any:
    """Decode to a shape that is no class, such as a union."""
    if shape not in _decoders:
        _decoders[shape] = msgspec.msgpack.Decoder(shape, dec_hook=_restore_text)
    return _decoders[shape].decode(data)


def decode(data: bytes | bytearray | memoryview | msgspec.Raw, shape: type[T]) -> T:
    decoded: T = decode_any(data, shape)
    return decoded
