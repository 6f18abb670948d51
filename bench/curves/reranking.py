"""Re-ranking for peers, whose IVF-PQ searches only give candidates."""

from collections.abc import Callable

import torch
from torch import Tensor

from bench.datasets.workloads import DEVICE, Data
from bench.harness.timing import Call, awaited

# Binds the rows and queries, the candidates, and the ids and distances to fill.
Reranker = Callable[[Data, Tensor, Tensor, Tensor], Call]


def by_torch(data: Data, candidates: Tensor, ids: Tensor, distances: Tensor) -> Call:
    def call() -> None:
        differences = data.base[candidates].sub_(data.queries[:, None])
        lengths = torch.linalg.vector_norm(differences, dim=2, dtype=torch.float32)
        best, places = lengths.topk(ids.shape[1], largest=False)
        torch.square(best, out=distances)
        torch.gather(candidates, 1, places, out=ids)

    return call


def reranked(
    search: Callable[..., Call], reranker: Reranker, stored: Data, depth: int
) -> Callable[..., Call]:
    """For all of the queries at once. `stored` has them and the rows, as `reranker` reads them."""

    def prepare(queries: Tensor, ids: Tensor, distances: Tensor, **options: int) -> Call:
        candidates = torch.empty(len(queries), depth, dtype=torch.int64, device=DEVICE)
        find = search(queries, candidates, torch.empty(candidates.shape, device=DEVICE), **options)
        rerank = reranker(stored, candidates, ids, distances)

        def call() -> None:
            find()
            candidates.clamp_(0, len(stored.base) - 1)  # an empty slot names no row
            rerank()

        return awaited(call)

    return prepare
