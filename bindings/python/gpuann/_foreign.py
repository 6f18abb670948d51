"""The arrays of PyTorch, CuPy, JAX and other producers of DLPack. This never imports one."""

import functools
import sys
from ctypes import c_void_p
from typing import Any

import numpy as np

from . import _dlpack
from ._errors import InvalidArgumentError
from ._options import DTYPES, TYPES

_INT64, _FLOAT32 = DTYPES["int64"], DTYPES["float32"]


class Framework:
    """A producer that is known only by the protocol. Its results are NumPy's."""

    def gpu_of(self, array: Any) -> int | None:
        kind, number = array.__dlpack_device__()
        if kind not in _dlpack.CUDA_DEVICES + _dlpack.HOST_DEVICES:
            raise InvalidArgumentError(
                f"the array is on DLPack device type {int(kind)}, not CUDA's"
            )
        return int(number) if kind in _dlpack.CUDA_DEVICES else None

    def stream_of(self, gpu: int) -> int:
        """That on which the framework now queues its work."""
        return 0

    def borrow(self, array: Any, gpu: int | None, stream: int | None) -> _dlpack.Borrowed:
        return _dlpack.borrow(array, None if gpu is None else stream)

    def plain(self, array: Any) -> tuple[Any, int, int | None] | None:
        """A shortcut to the pointer, GPUANN_TYPE_* and GPU of rows that need nothing else."""
        return None

    def plain_hits(self, like: Any, count: int, k: int) -> tuple[Any, Any, Any, Any]:
        """For queries that plain() took: the ids, the distances, and the pointers to them."""
        raise NotImplementedError

    def converted(self, array: Any, dtype: str) -> Any:
        """Dense, and where it was."""
        return np.array(self.to_numpy(array), dtype, order="C")

    def to_numpy(self, array: Any) -> Any:
        if self.gpu_of(array) is not None:
            raise InvalidArgumentError(
                f"a {type(array).__name__} in GPU memory cannot be converted here; give a "
                "contiguous one of float32 or int64, or one in host memory"
            )
        return np.from_dlpack(array)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return np.empty(shape, dtype)

    def finished(self, like: Any, result: Any) -> Any:
        """What empty() gave, now filled, as the caller gets it."""
        return result


class _Torch(Framework):
    def __init__(self) -> None:
        self._torch: Any = sys.modules["torch"]
        self._names = {
            dtype: str(dtype).removeprefix("torch.").replace("bool", "bool8")
            for dtype in vars(self._torch).values()
            if isinstance(dtype, self._torch.dtype)
        }
        self._types = {getattr(self._torch, name): number for name, number in TYPES.items()}
        # The public way makes an object, and takes microseconds.
        self._raw_stream = getattr(self._torch._C, "_cuda_getCurrentRawStream", None)

    def gpu_of(self, array: Any) -> int | None:
        if array.is_cpu:
            return None
        if array.is_cuda and self._torch.version.hip is None:
            return int(array.get_device())
        raise InvalidArgumentError(f"the tensor is on {array.device}, not CUDA's; call .cpu()")

    def stream_of(self, gpu: int) -> int:
        if self._raw_stream:
            return int(self._raw_stream(gpu))
        return int(self._torch.cuda.current_stream(gpu).cuda_stream)

    def plain(self, array: Any) -> tuple[Any, int, int | None] | None:
        element = self._types.get(array.dtype)
        dense = array.layout is self._torch.strided and array.is_contiguous()
        if element and dense and not array.is_neg():
            return c_void_p(array.data_ptr()), element, None if array.is_cpu else self.gpu_of(array)
        return None

    def plain_hits(self, like: Any, count: int, k: int) -> tuple[Any, Any, Any, Any]:
        torch, shape = self._torch, (count, k)
        if like.is_cpu:  # NumPy allocates in half the time
            ids = torch.from_numpy(np.empty(shape, _INT64))
            distances = torch.from_numpy(np.empty(shape, _FLOAT32))
        else:  # empty() takes longer to read its arguments
            device = like.device
            ids = torch.empty_strided(shape, (k, 1), dtype=torch.int64, device=device)
            distances = torch.empty_strided(shape, (k, 1), dtype=torch.float32, device=device)
        return ids, distances, c_void_p(ids.data_ptr()), c_void_p(distances.data_ptr())

    def borrow(self, array: Any, gpu: int | None, stream: int | None) -> _dlpack.Borrowed:
        """PyTorch's own export takes longer than a search, and is needed only to order streams."""
        if array.layout is not self._torch.strided:
            raise TypeError("sparse tensors are not taken; call .to_dense()")
        if stream is not None and gpu is not None and stream != self.stream_of(gpu):
            with self._torch.cuda.device(gpu):
                return _dlpack.borrow(array.detach(), stream)
        dense = array.is_contiguous() and not array.is_neg()
        return _dlpack.Borrowed(
            array, array.data_ptr(), self._names[array.dtype], array.shape, dense
        )

    def converted(self, array: Any, dtype: str) -> Any:
        return array.detach().to(getattr(self._torch, dtype)).resolve_neg().contiguous()

    def to_numpy(self, array: Any) -> Any:
        wide = array.float() if array.dtype is self._torch.bfloat16 else array
        return wide.numpy(force=True)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return self._torch.empty(shape, dtype=getattr(self._torch, dtype), device=like.device)


class _CuPy(Framework):
    def __init__(self) -> None:
        self._cupy: Any = sys.modules["cupy"]

    def stream_of(self, gpu: int) -> int:
        with self._cupy.cuda.Device(gpu):
            return int(self._cupy.cuda.get_current_stream().ptr)

    def borrow(self, array: Any, gpu: int | None, stream: int | None) -> _dlpack.Borrowed:
        with array.device:
            return _dlpack.borrow(array, stream if stream is not None else self.stream_of(gpu or 0))

    def converted(self, array: Any, dtype: str) -> Any:
        with array.device:
            return array.astype(dtype, order="C")

    def to_numpy(self, array: Any) -> Any:
        return array.get()

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        with like.device:
            return self._cupy.empty(shape, dtype)


class _Jax(Framework):
    """Writing into one of its arrays is undefined, so results come through the host."""

    def __init__(self) -> None:
        self._jax: Any = sys.modules["jax"]

    def gpu_of(self, array: Any) -> int | None:
        if isinstance(array, self._jax.core.Tracer):
            raise TypeError("the array is being traced; call gpuann outside jax.jit and jax.vmap")
        return super().gpu_of(array)

    def _with_int64(self) -> Any:
        home = self._jax if hasattr(self._jax, "enable_x64") else self._jax.experimental
        return home.enable_x64(True)

    def converted(self, array: Any, dtype: str) -> Any:
        with self._with_int64():
            return array.astype(dtype, copy=True)

    def to_numpy(self, array: Any) -> Any:
        return np.asarray(array)

    def finished(self, like: Any, result: Any) -> Any:
        """Unless 64 bits are enabled, JAX would cut ids to 32 in silence."""
        is_cut = result.dtype == _INT64 and not self._jax.config.jax_enable_x64
        if is_cut and result.max(initial=0) >= 2**31:
            raise InvalidArgumentError("the ids need 64 bits; turn on JAX's jax_enable_x64")
        return self._jax.device_put(result, like.device)


@functools.cache
def framework_of(kind: type) -> Framework | None:
    """None for what NumPy should convert."""
    packages = {each.__module__.partition(".")[0] for each in kind.__mro__}
    for names, framework in ({"torch"}, _Torch), ({"cupy"}, _CuPy), ({"jax", "jaxlib"}, _Jax):
        if packages & names:
            return framework()
    exports = hasattr(kind, "__dlpack__") and not packages & {"numpy", "pyarrow"}
    return Framework() if exports else None


def gpu_of(array: Any) -> int | None:
    framework = framework_of(type(array))  # type: ignore[arg-type]
    return None if framework is None else framework.gpu_of(array)
