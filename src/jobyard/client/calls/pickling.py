"""Pickles as both ends make and read them.

A function that cannot be imported brings a copy of the globals that it uses. In a resident process, those of the
initializer take their place, so that what it has loaded is there for every call.
"""

import os
import pickle
import sys
from collections.abc import Callable
from functools import cache, lru_cache
from types import CodeType, FunctionType, SimpleNamespace
from typing import IO, Any
from weakref import WeakKeyDictionary

import cloudpickle

Namespace = dict[str, Any]
Parts = list[bytes]  # of one pickle. Large strings of bytes are among them as they are, not copied

_CACHED: Any = type(cache(int))
_PLAIN = frozenset({type(None), bool, int, float})
_SMALL = 4096  # after a larger pickle, a pickler's memo is slow to clear

definitions: dict[bytes, Any] = {}  # classes, by the keys of their blobs
fetched: dict[type, bytes] = {}  # the keys of those that a resident process has been sent
fetch: Callable[[bytes], IO[bytes]] | None = None  # set in a resident process

_resident_globals: dict[str, Namespace] = {}  # by module
_initializing: list[Namespace] | None = None
# cloudpickle overwrites a class with each copy of it that arrives. Not so an original, or one of the initializer's.
_replaceable = WeakKeyDictionary[type, bool]()


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """`key_of` says which classes are blobs, so that their instances need not each carry them."""

    def __init__(self, key_of: Callable[[type], bytes | None]) -> None:
        self._parts: Parts = []
        self._key_of = key_of
        self.copied: list[FunctionType | type] = []  # what the last pickle holds by value
        self.worn = False
        super().__init__(SimpleNamespace(write=self._parts.append), pickle.HIGHEST_PROTOCOL)

    def parts(self, value: object) -> Parts:
        self.worn = True
        if self.copied:
            self.copied = []
            self.globals_ref.clear()
        self.dump(value)
        self.clear_memo()
        parts = self._parts[:]
        self._parts.clear()
        if len(parts) > 1:
            return [part if type(part) is bytes else bytes(part) for part in parts]  # a buffer could still change
        self.worn = len(parts[0]) > _SMALL
        return parts

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type) and (key := self._key_of(value)):
            self.copied.append(value)
            return definition, (key,)
        if isinstance(value, CodeType):  # cloudpickle leaves out the file's name, which tracebacks need
            return _make_code, (*self.dispatch_table[CodeType](value), value.co_filename)
        if isinstance(value, _CACHED) and (value.__module__ == "__main__" or "<locals>" in value.__qualname__):
            return _cache_anew, (value.__wrapped__, value.cache_parameters())
        reduced = super().reducer_override(value)
        if isinstance(reduced, tuple) and len(reduced) == 6:  # it is made empty, and then filled by the last
            assert isinstance(value, FunctionType | type)
            self.copied.append(value)
            if isinstance(value, type):
                _replaceable.setdefault(value, False)
            fill = _fill_class if isinstance(value, type) else _fill_function
            return *reduced[:2], (reduced[5], reduced[2]), None, None, fill
        return reduced


class Picklers:
    """Making a pickler costs more than a small pickle does. Threads may share this, and pickling may call it again."""

    def __init__(self, key_of: Callable[[type], bytes | None]) -> None:
        self._key_of = key_of
        self._idle: list[Pickler] = []

    def parts(self, value: object) -> Parts:
        if type(value) in _PLAIN or (type(value) is tuple and _PLAIN.issuperset(map(type, value))):
            return [pickle.dumps(value, pickle.HIGHEST_PROTOCOL)]
        try:
            pickler = self._idle.pop()
        except IndexError:
            pickler = Pickler(self._key_of)
        parts = pickler.parts(value)
        if not pickler.worn:
            self._idle.append(pickler)
        return parts


class SearchPath:
    """When it is unpickled, modules are looked for where its maker would look for them."""

    def __init__(self, folders: list[str]) -> None:
        self.folders = [os.path.abspath(folder) for folder in folders]

    def __reduce__(self) -> tuple[Any, ...]:
        return _search_first, (self.folders,)


def definition(key: bytes) -> Any:
    if key not in definitions and fetch:
        _, definitions[key] = pickle.load(fetch(key))
        fetched[definitions[key]] = key
    return definitions[key]


def initialize(pickled: IO[bytes]) -> None:
    global _initializing
    namespaces = _initializing = []
    _, initializer = pickle.load(pickled)
    initializer()
    _initializing = None
    _replaceable.update(dict.fromkeys(_replaceable, False))
    pairs = [(namespace, _resident_globals[namespace.get("__name__", "")]) for namespace in namespaces]
    assigned = [
        (shared, name, value)
        for namespace, shared in pairs
        for name, value in namespace.items()
        if name not in shared or shared[name] is not value
    ]
    for shared, name, value in assigned:
        shared[name] = value
    for namespace, shared in pairs:
        namespace.update(shared)


def _fill_class(kind: type, state: tuple[Callable[[type, Any], None], Any]) -> None:
    fill, content = state
    if _replaceable.setdefault(kind, True):
        fill(kind, content)


def _fill_function(function: FunctionType, state: tuple[Callable[[FunctionType, Any], None], Any]) -> None:
    fill, content = state
    fill(function, content)
    namespace = function.__globals__
    module = namespace.get("__name__", "")
    if _initializing is not None:
        _resident_globals[module] = namespace | _resident_globals.get(module, {})
        _initializing.append(namespace)
    namespace.update(_resident_globals.get(module, ()))


def _make_code(make: Callable[..., CodeType], arguments: tuple[Any, ...], file: str) -> CodeType:
    return make(*arguments).replace(co_filename=file)


def _cache_anew(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _search_first(folders: list[str]) -> None:
    sys.path[:] = dict.fromkeys([*folders, *sys.path])
