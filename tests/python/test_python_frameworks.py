"""PyTorch, CuPy and JAX, as far as they are installed, on the CPU and on the GPU.

With GPUANN_REQUIRE_GPU=1 a missing GPU is a failure. This needs only NumPy and pytest besides.
"""

import os
import pickle
from typing import Any

import gpuann
import numpy as np
import pytest
from python_support import BASE, QUERIES, SMALL, nearest, recall

TRUTH = nearest(SMALL, SMALL, 4)
BUSY_CYCLES = 200_000_000  # about a tenth of a second


def require_gpu(usable: bool = True) -> None:
    if not gpuann.gpus() and os.environ.get("GPUANN_REQUIRE_GPU") == "1":
        pytest.fail(f"a GPU is required: {gpuann.Context().info().fallback_reason}")
    if not gpuann.gpus() or not usable:
        pytest.skip("needs a GPU, and a framework that was built for it")


@pytest.fixture
def torch() -> Any:
    return pytest.importorskip("torch")


@pytest.fixture(params=["cpu", "cuda:0"], ids=["the_cpu", "the_gpu"])
def place(request: pytest.FixtureRequest, torch: Any) -> Any:
    if request.param != "cpu":
        require_gpu(torch.cuda.is_available())
    return torch.device(request.param)


@pytest.mark.parametrize("dtype", "float32 float16 bfloat16 float64 int8 uint8 int64".split())
def test_tensors_come_back_where_they_were(torch: Any, place: Any, dtype: str) -> None:
    dense = torch.tensor(SMALL, device=place).to(getattr(torch, dtype))
    offset = torch.cat([dense[:1], dense])[1:]
    for rows in dense, offset, dense.T.contiguous().T:
        index = gpuann.build(rows, ids=torch.arange(50, device=place).int() * 2, device=place)
        distances, ids = index.search(rows, 4)
        assert (ids.device, ids.dtype, distances.dtype) == (place, torch.int64, torch.float32)
        assert ids.tolist() == (TRUTH * 2).tolist()


def test_every_call_takes_tensors(torch: Any, place: Any) -> None:
    rows = torch.nn.Parameter(torch.tensor(BASE, device=place))
    queries = torch.tensor(QUERIES, device=place)
    numbers = torch.arange(len(BASE), device=place)
    index = gpuann.build(rows, attributes=numbers % 40, device=place)
    assert recall(index.search(queries).ids.cpu(), nearest(BASE, QUERIES, 10)) >= 0.95
    own = index.search(queries, 3, where=gpuann.Attribute(0) == numbers[:40], filter=numbers > 99)
    assert (own.ids % 40 == numbers[:40, None]).all() and (own.ids > 99).all()
    assert torch.equal(index.read(numbers[:5]), rows[:5])
    assert len(index.search_range(queries[:2], 1e9).ids) == 2 * len(BASE)
    assert index.search_candidates(queries, 5).error_bounds.device == place
    assert index.search([*rows[:2]], 1).ids.tolist() == [[0], [1]]
    assert index.search(queries[:0]).ids.shape == (0, 10)
    assert index.remove(numbers[:7]) == 7
    assert len(pickle.loads(pickle.dumps(index))) == len(BASE) - 7

    exact = gpuann.knn(rows, rows, 6, device=place)
    assert torch.equal(gpuann.knn_graph(rows, 5, device=place).ids, exact.ids[:, 1:])
    centroids, labels = gpuann.kmeans(rows, 30, device=place)
    assert labels.tolist() == nearest(centroids.cpu(), BASE, 1)[:, 0].tolist()
    assert torch.equal(gpuann.select(rows, 3, largest=True, device=place)[0], rows.topk(3).values)
    parts = (torch.stack([each, each]) for each in exact)
    assert torch.equal(gpuann.merge(*parts, device=place).ids, exact.ids)


class Exported:
    """A tensor of which nothing is known but DLPack."""

    def __init__(self, tensor: Any) -> None:
        self._tensor = tensor

    def __dlpack__(self, **options: Any) -> Any:
        return self._tensor.__dlpack__(**options)

    def __dlpack_device__(self) -> Any:
        return self._tensor.__dlpack_device__()


@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Exported], ids=["tensor", "dlpack"])
def test_tensors_are_not_copied(torch: Any, place: Any, wrap: Any) -> None:
    rows = torch.zeros((2, 6), dtype=torch.bfloat16, device=place)[1:]
    index = gpuann.Index(6, device=place)
    index.add(wrap(rows), progress=lambda *_: rows.fill_(7).cpu())
    assert index.read(0).tolist() == [[7] * 6]


@pytest.mark.parametrize("way", ["current", "converted", "dlpack", "another", "named"])
def test_the_gpu_waits_for_torchs_stream(torch: Any, way: str) -> None:
    require_gpu(torch.cuda.is_available())
    ready = torch.tensor(
        SMALL, device="cuda", dtype=torch.float64 if way == "converted" else torch.float32
    )
    index = gpuann.build(ready)
    assert index.context.devices == "cuda:0"
    index.search(ready, 4)  # loading kernels would wait for everything
    late, side, other = torch.zeros_like(ready), torch.cuda.Stream(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(BUSY_CYCLES)
        late.copy_(ready)
        if way != "named":
            queries = Exported(late) if way == "dlpack" else late
            ids = index.search(queries, 4, stream=other if way == "another" else None).ids
    if way == "named":
        ids = index.search(late, 4, stream=side).ids
    assert ids.tolist() == TRUTH.tolist()


def test_the_gpu_and_the_host_mix(torch: Any) -> None:
    require_gpu(torch.cuda.is_available())
    rows = torch.tensor(SMALL, device="cuda")
    assert isinstance(gpuann.build(rows, ids=range(50)).search(SMALL).ids, np.ndarray)
    assert gpuann.knn(SMALL, rows, 4).ids.is_cuda
    assert gpuann.knn(rows, rows.cpu(), 4).ids.tolist() == TRUTH.tolist()
    with pytest.raises(ValueError, match="on cuda:0, but the work is on cpu"):
        gpuann.build(SMALL, device="cpu").search(rows)


def test_the_gpu_takes_cupy() -> None:
    cupy = pytest.importorskip("cupy")
    require_gpu()
    ready = cupy.asarray(SMALL, "float64", order="F")
    index = gpuann.build(ready, ids=cupy.arange(50, dtype="int32"))
    late, busy = cupy.zeros(SMALL.shape, "float32"), cupy.ones(1 << 26, "float32")
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True):
        for _ in range(200):
            cupy.sin(busy, out=busy)
        late[...] = ready
        ids = index.search(late, 4).ids
    assert isinstance(ids, cupy.ndarray)
    assert ids.tolist() == TRUTH.tolist()


@pytest.mark.parametrize("platform", ["cpu", "gpu"], ids=["the_cpu", "the_gpu"])
def test_jax(platform: str) -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if platform == "gpu":
        require_gpu(jax.default_backend() == "gpu")
    place, device = jax.devices(platform)[0], "cpu" if platform == "cpu" else None
    for dtype in "float32", "bfloat16", "int32":
        rows = jax.device_put(SMALL, place).astype(dtype)
        index = gpuann.build(rows, ids=jax.device_put(np.arange(50), place), device=device)
        first, second = index.search(rows, 4), index.search(rows[::-1], 4)
        assert (first.ids.device, first.ids.dtype) == (place, np.int32)
        assert first.ids.tolist() == second.ids[::-1].tolist() == TRUTH.tolist()
    assert index.search_range(rows[3], 0).ids.tolist() == [3]
    numbers, of_rows = first.ids[:, 0], {"device": device}
    for result in (
        *first,
        index.read(numbers),
        *index.search_range(rows, 9)[1:],
        *index.search_candidates(rows, 2),
        *gpuann.knn(SMALL, rows, **of_rows),
        *gpuann.knn_graph(rows, 2, **of_rows),
        *gpuann.kmeans(rows, 2, **of_rows),
        *gpuann.select(rows, 2, **of_rows),
        *gpuann.merge(first.distances[None], first.ids[None], **of_rows),
    ):
        assert isinstance(result, jax.Array) and result.device == place
    with jax.enable_x64(True):
        assert index.search(rows, 4).ids.dtype == np.int64
    with pytest.raises(TypeError, match="outside jax.jit"):
        jax.jit(index.search)(rows)
    index.add(SMALL[0], [2**40])
    with pytest.raises(ValueError, match="jax_enable_x64"):
        index.search(rows, 4)
