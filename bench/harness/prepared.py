"""Calls of the library with every argument bound, so that timing one times no Python.

The package converts the arguments, and a call keeps them alive. Results go to the given buffers,
which are contiguous NumPy arrays or tensors.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import gpuann
from gpuann import _abi, _call, _options, _searching

Call = Callable[[], None]
Buffer = Any


def _bind(call: _call.Call, name: str, *arguments: Any) -> Call:
    """With `stats` or `cancel`, it is the package that makes the call."""
    if call._stats or call._cancel:

        def observed() -> None:
            call.run(name, *arguments)

        return observed

    kinds = _abi.FUNCTIONS[name].argtypes  # type: ignore[attr-defined]
    converted = [kind.from_param(each) for kind, each in zip(kinds, arguments, strict=False)]
    options = ctypes.byref(_abi.CallOptions(stream=call._stream)) if call._stream else None
    message = _abi.Message()
    bound = functools.partial(_abi.library[f"gpuann_{name}"], *converted, options, message)
    bound.__dict__["owners"] = call, arguments

    def plain() -> None:
        if status := bound():
            raise _abi.error_for(status, message)

    return plain


def _outputs(call: _call.Call, ids: Buffer, distances: Buffer) -> tuple[Any, Any]:
    return call.array("ids", ids, "int64", 2)[0], call.array("values", distances, "float32", 2)[0]


def _search(call: _call.Call, index: gpuann.Index, how: Any, *buffers: Buffer) -> Call:
    queries, ids, distances = buffers
    asked = *call.rows("queries", queries, index.dimension)[:3], ids.shape[1], how
    return _bind(call, "index_search", index._handle, *asked, *_outputs(call, ids, distances), None)


def search(
    index: gpuann.Index, queries: Buffer, ids: Buffer, distances: Buffer, **options: Any
) -> Call:
    """With the options of Index.search(). `ids` and `distances` are queries x k."""
    call = _call.Call(index.context, options)
    how = _searching.search_options(index.context, options, len(queries))
    return _search(call, index, how, queries, ids, distances)


def searches(index: gpuann.Index, **options: Any) -> Callable[..., Call]:
    """As search(), given the buffers and any more options."""
    return functools.partial(search, index, **options)


def predicates(context: gpuann.Context, where: gpuann.Predicate, made: ctypes.c_void_p) -> Call:
    """It leaves their handle in `made`, for destroy_predicates()."""
    table, members = where._arrays()
    conditions = _call.pointer_to(table.ravel()), table.size, None
    arrays = len(table), *conditions, _call.pointer_to(members), len(members), ctypes.byref(made)
    return _bind(_call.Call(context, None), "predicates_create", context._handle, *arrays)


destroy_predicates = _abi.library.gpuann_predicates_destroy


def search_where(index: gpuann.Index, where: gpuann.Predicate, *buffers: Buffer) -> Call:
    """Each call makes the predicates, searches with them and destroys them."""
    how, made = _abi.SearchOptions(), ctypes.c_void_p()
    make = predicates(index.context, where, made)
    find = _search(_call.Call(index.context, None), index, ctypes.byref(how), *buffers)

    def call() -> None:
        make()
        how.predicates = made.value
        find()
        destroy_predicates(made)

    return call


def upsert(index: gpuann.Index, vectors: Buffer, ids: Buffer, attributes: Buffer = None) -> Call:
    call = _call.Call(index.context, None)
    rows = index._handle, *call.rows("vectors", vectors, index.dimension)[:3], call.ids(ids)[0]
    if attributes is None:
        return _bind(call, "index_upsert", *rows, None)
    values = call.array("attributes", attributes, "int64", 2)[0]
    return _bind(call, "index_add_with_attributes", *rows, values, None, _abi.ON, None)


def remove(index: gpuann.Index, ids: Buffer) -> Call:
    call = _call.Call(index.context, None)
    return _bind(call, "index_remove", index._handle, *call.ids(ids), None)


def select(
    context: gpuann.Context, matrix: Buffer, positions: Buffer, values: Buffer, **options: Any
) -> Call:
    """From float32 `matrix` into `positions` and `values`, which are rows x k."""
    call = _call.Call(context, options)
    elements, shape = call.array("matrix", matrix, "float32", 2)
    how = ctypes.byref(_options.to_struct(_abi.SelectOptions, options))
    rest = positions.shape[1], how, *_outputs(call, positions, values)
    return _bind(call, "select", context._handle, elements, *shape, *rest)
