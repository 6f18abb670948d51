"""One call of the library: its buffers, its stream, its progress and its cancelling."""

import ctypes
import os
import threading
from collections.abc import Callable, Container, Sequence
from ctypes import addressof, byref
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np

from . import _abi, _host
from ._context import Context, limits
from ._errors import InvalidArgumentError
from ._foreign import Framework, framework_of
from ._options import DTYPES, TYPES
from ._progress import ProgressBar

STAGES = "transfer coarse bound scan select rerank train encode".split()
MAX_K = limits().max_k

_NUMPY_TYPES = {np.dtype(name): TYPES[name] for name in TYPES if name != "bfloat16"}
_INT64 = DTYPES["int64"]
writable_pointer: Any = (ctypes.c_char * 0).from_buffer  # several times as fast as array.ctypes
_watch, _unwatch = _abi.interrupts.gpuann_python_watch, _abi.interrupts.gpuann_python_unwatch


class CancelToken:
    """Any thread may cancel the calls that were given this, now or later."""

    def __init__(self) -> None:
        self._triggered = ctypes.c_int32()

    def cancel(self) -> None:
        self._triggered.value = 1

    @property
    def cancelled(self) -> bool:
        return bool(self._triggered.value)


@dataclass(kw_only=True)
class Stats:
    """Calls that are given this add to it. The counts are of searches, summed over queries."""

    wall_seconds: float = 0
    gpu_seconds: dict[str, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))
    probes: int = 0
    rows_scanned: int = 0
    rows_reranked: int = 0
    exact_scans: int = 0

    def reset(self) -> None:
        vars(self).update(vars(Stats()))

    def _add(self, timings: _abi.Timings, report: _abi.SearchReport) -> None:
        self.wall_seconds += timings.wall_seconds
        for number, stage in enumerate(STAGES):
            self.gpu_seconds[stage] += timings.gpu_seconds[number]
        for name in "probes", "rows_scanned", "rows_reranked", "exact_scans":
            setattr(self, name, getattr(self, name) + getattr(report, name))


class CallOptions(TypedDict, total=False):
    """What every long call takes."""

    progress: bool | Callable[[str, int, int], object] | None  # a bar; or (task, done, total)
    cancel: CancelToken | None
    stats: Stats | None
    stream: Any  # an object, or a cudaStream_t; by default the arrays' current one


class _Frame:
    """The structs of a call. Most calls can use those of the one before."""

    def __init__(self) -> None:
        self.token = ctypes.c_int32()
        self.token_pointer = byref(self.token)
        self.options = _abi.CallOptions(cancel=addressof(self.token))
        self.options_pointer = byref(self.options)
        self.message = _abi.Message()
        self.stream: int | None = None  # as in `options`, but quicker to read


_spare_frames: list[_Frame] = []
_main_thread = threading.main_thread().ident


def _after_fork() -> None:
    global _main_thread
    _main_thread = threading.get_ident()
    _unwatch()


os.register_at_fork(after_in_child=_after_fork)


def pointer_to(array: Any) -> Any:
    """For a dense NumPy array, which it keeps alive."""
    try:
        return writable_pointer(array)
    except (TypeError, ValueError):  # it is read-only, or its type is not NumPy's own
        return array.ctypes


def plain_type(value: Any) -> int | None:
    """The GPUANN_TYPE_* of a NumPy array that the library can take as it is."""
    if type(value) is np.ndarray and (flags := value.flags).c_contiguous and flags.aligned:
        return _NUMPY_TYPES.get(value.dtype)
    return None


def checked_k(k: Any, most: int = MAX_K) -> int:
    return k if type(k) is int and 0 < k <= most else _abi.integer("k", k, 1, most)


def _stream_number(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        _, number = stream.__cuda_stream__()
    else:  # PyTorch's and CuPy's from before that protocol
        number = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    return _abi.integer("stream", number, 0, 2**64 - 1)


class Call:
    """Takes the call options out of `options`, and leaves the rest.

    The arguments that it makes stay valid for as long as it lives. Results are made like the first
    array that it is given. The first one in GPU memory decides the stream, and the producers of
    later ones make that stream wait for theirs.
    """

    _framework: Framework | None = None
    _like: Any = None
    _stream: int | None = None
    _progress: Any = None
    _cancel: CancelToken | None = None
    _stats: Stats | None = None
    _first = True

    def __init__(self, context: Context, options: Any) -> None:
        self.context = context
        self.kept: list[object] = []
        if options:
            self._progress = options.pop("progress", None)
            self._cancel = options.pop("cancel", None)
            self._stats = options.pop("stats", None)
            if (stream := options.pop("stream", None)) is not None:
                self._stream = _stream_number(stream)

    @classmethod
    def alone(cls, context: Context, options: Any) -> "Call":
        """For a function that takes no other options."""
        call = cls(context, options)
        for name in options:
            raise TypeError(f"there is no option {name!r} here")
        return call

    # ---- Arguments

    def _borrow(self, name: str, framework: Framework, array: Any) -> Any:
        gpu = framework.gpu_of(array)
        if gpu is not None:
            if gpu not in self.context._gpus:
                raise InvalidArgumentError(
                    f"{name} is on cuda:{gpu}, but the work is on {self.context.devices}; move "
                    "the array, or choose that device"
                )
            if self._stream is None:
                self._stream = framework.stream_of(gpu)
        borrowed = framework.borrow(array, gpu, self._stream)
        self.kept.append(borrowed)
        return borrowed

    def _buffer(self, name: str, value: Any, types: Container[str]) -> tuple[Any, str, Any]:
        """The pointer, type and shape of `value`, converted unless its type is among `types`."""
        of_integers = "int64" in types
        framework = framework_of(type(value))  # type: ignore[arg-type]
        if self._first:
            self._first, self._framework, self._like = False, framework, value
        if framework is None:
            array = (
                _host.as_integers(name, value)
                if of_integers
                else _host.as_floats(name, value, types)
            )
            return pointer_to(array), _host.name_of(array.dtype), array.shape

        borrowed = self._borrow(name, framework, value)
        dtype = borrowed.dtype
        if borrowed.dense and dtype in types:
            return borrowed.address, dtype, borrowed.shape
        allowed = ("int", "uint") if of_integers else ("int", "uint", "float", "bfloat", "bool")
        if not dtype.startswith(allowed):
            wanted = "integers" if of_integers else "real numbers"
            raise TypeError(f"{name} must hold {wanted}, and its dtype is {dtype}")
        if of_integers and dtype == "uint64":  # on the host its range is checked
            return self._buffer(name, framework.to_numpy(value), types)
        dtype = dtype if dtype in types else "int64" if of_integers else "float32"
        value = framework.converted(value, dtype)
        if isinstance(value, np.ndarray):
            return pointer_to(value), dtype, value.shape
        borrowed = self._borrow(name, framework, value)
        if not borrowed.dense:
            raise InvalidArgumentError(f"{name} is not laid out row after row")
        return borrowed.address, dtype, borrowed.shape

    def rows(self, name: str, value: Any, dimension: int | None) -> tuple[Any, int, int, int]:
        """The pointer, GPUANN_TYPE_*, count and dimension of a matrix, or of one vector."""
        if element := plain_type(value):
            self._first = False
            pointer, shape = pointer_to(value), value.shape
        else:
            pointer, dtype, shape = self._buffer(name, value, TYPES)
            element = TYPES[dtype]
        if len(shape) == 2:
            count, width = shape
        elif len(shape) == 1:
            count, width = (1, shape[0]) if shape[0] else (0, dimension or 0)
        else:
            raise InvalidArgumentError(f"{name} has shape {tuple(shape)}, not (rows, components)")
        if dimension is None:
            _abi.integer(f"the dimension of {name}", width, 1, 2**31 - 1)
        elif width != dimension:
            raise InvalidArgumentError(
                f"{name} has shape {tuple(shape)}, but the dimension is {dimension}"
            )
        return pointer, element, count, width

    def array(self, name: str, value: Any, dtype: str, axes: int) -> tuple[Any, tuple[int, ...]]:
        """The pointer and shape of an array of float32 or int64."""
        pointer, _, shape = self._buffer(name, value, (dtype,))
        if len(shape) != axes:
            raise InvalidArgumentError(
                f"{name} has shape {tuple(shape)}, but must have {axes} axes"
            )
        return pointer, tuple(shape)

    def ids(self, value: Any, count: int | None = None) -> tuple[Any, int]:
        """The pointer and count of some ids, or of one."""
        if type(value) is np.ndarray and value.dtype is _INT64 and _host.is_dense(value):
            self._first = False
            pointer, shape = pointer_to(value), value.shape
        else:
            if count is not None:
                _host.refuse_unordered(value)
            pointer, _, shape = self._buffer("ids", value, ("int64",))
        given = shape[0] if shape else 1
        if len(shape) > 1 or count not in (None, given):
            wanted = "one axis" if count is None else f"one id for each of the {count} vectors"
            raise InvalidArgumentError(f"ids has shape {tuple(shape)}, but must have {wanted}")
        return pointer, given

    # ---- Results

    def empty(self, shape: tuple[int, ...], dtype: str) -> tuple[Any, Any]:
        """A result, and its pointer. It goes to the caller through finished()."""
        if (framework := self._framework) is None:
            return (array := np.empty(shape, DTYPES[dtype])), writable_pointer(array)
        array = framework.empty(self._like, shape, dtype)
        if isinstance(array, np.ndarray):
            return array, writable_pointer(array)
        return array, self._borrow("the result", framework, array).address

    def like_next(self) -> None:
        """Results are to be made like the next array, and not the first."""
        self._first, self._framework = True, None

    def start_of(self, result: Any, length: int) -> Any:
        """The part of a result that was filled."""
        return result[:length].copy() if isinstance(result, np.ndarray) else result[:length]

    def finished(self, *results: Any) -> Sequence[Any]:
        if (framework := self._framework) is None:
            return results
        return [framework.finished(self._like, result) for result in results]

    # ---- Calling

    def run(self, name: str, *arguments: Any, allow: int = 0) -> int:
        """Gives the status, which is 0 or `allow`."""
        function = _abi.FUNCTIONS[name]
        if self._progress or self._cancel or self._stats:
            return self._run_observed(function, arguments, allow)
        return run_plainly(function, arguments, self._stream, allow)

    def _run_observed(self, function: Any, arguments: tuple[Any, ...], allow: int) -> int:
        frame = _Frame()
        frame.options.stream = self._stream
        if self._cancel:  # Ctrl-C then triggers it too
            frame.token_pointer = byref(self._cancel._triggered)
            frame.options.cancel = addressof(self._cancel._triggered)
        timings, report = _abi.Timings(), _abi.SearchReport()
        if self._stats:
            frame.options.timings, frame.options.report = addressof(timings), addressof(report)
        bar = ProgressBar()
        raised: list[BaseException] = []
        put_off: list[Callable[[], object]] = []

        @_abi.ProgressFunction
        def relay(_: object, task: bytes, done: int, total: int) -> int:
            _abi.callbacks.put_off = put_off
            try:
                (bar if self._progress is True else self._progress)(task.decode(), done, total)
            except BaseException as error:
                raised.append(error)
            _abi.callbacks.put_off = None
            return len(raised)

        if self._progress:
            frame.options.progress = ctypes.cast(relay, ctypes.c_void_p)
        try:
            status = _run_interruptibly(function, arguments, frame, resumes=not self._cancel)
        finally:
            if put_off is _abi.callbacks.put_off:
                _abi.callbacks.put_off = None
            for destroy in put_off:
                destroy()
            bar.close()
        if raised:
            raise raised.pop()
        if status not in (0, allow):
            raise _abi.error_for(status, frame.message)
        if self._stats and status == 0:
            self._stats._add(timings, report)
        return status


def run_plainly(function: Any, arguments: Any, stream: int | None = None, allow: int = 0) -> int:
    """As Call.run(), with nothing that watches the call."""
    try:
        frame = _spare_frames.pop()
    except IndexError:
        frame = _Frame()
    if stream != frame.stream:
        frame.options.stream = frame.stream = stream
    status = _run_interruptibly(function, arguments, frame)
    if status and status != allow:
        raise _abi.error_for(status, frame.message)
    _spare_frames.append(frame)
    return status


def _run_interruptibly(function: Any, arguments: Any, frame: _Frame, resumes: bool = True) -> int:
    """If Python's handler of Ctrl-C raises nothing, the call is made again, as a system call is."""
    if _abi.callbacks.put_off is not None:
        raise RuntimeError(_abi.IN_CALLBACK)
    if threading.get_ident() != _main_thread:
        return function(*arguments, frame.options_pointer, frame.message)  # type: ignore[no-any-return]
    while True:
        try:
            _watch(frame.token_pointer)
            status: int = function(*arguments, frame.options_pointer, frame.message)
        finally:
            interrupted = _unwatch()
        if not interrupted:
            return status
        frame.token.value = 0
        if status != _abi.CANCELLED or not resumes:
            return status
