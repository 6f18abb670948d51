"""True neighbours, found with PyTorch alone."""

import torch
from torch import Tensor

NEIGHBOURS = 10

# The nearest rows lie in the groups with the best minima, at most one group for each. Keeping
# three times as many leaves room for tf32's rounding.
_GROUP_ROWS = 64
_KEPT_GROUPS = 32

_BLOCK_ROWS = 1 << 18
_BLOCK_QUERIES = 2048
_RERANKED_QUERIES = 128


def _group_minima(rows: Tensor, norms: Tensor, queries: Tensor) -> Tensor:
    scores = torch.addmm(norms, -2 * queries, rows.T)
    if spare := -len(rows) % _GROUP_ROWS:
        scores = torch.nn.functional.pad(scores, (0, spare), value=torch.inf)
    return scores.view(len(queries), -1, _GROUP_ROWS).amin(2)


def _shortlist(base: Tensor, norms: Tensor, queries: Tensor) -> Tensor:
    """Ascending row numbers for each query; the last few may lie past the end of `base`."""
    blocks = zip(torch.split(base, _BLOCK_ROWS), torch.split(norms, _BLOCK_ROWS), strict=True)
    minima = torch.cat([_group_minima(rows, squares, queries) for rows, squares in blocks], 1)
    groups = minima.topk(min(_KEPT_GROUPS, minima.shape[1]), largest=False).indices.sort().values
    within = torch.arange(_GROUP_ROWS, device=base.device)
    return (groups[:, :, None] * _GROUP_ROWS + within).flatten(1)


def _rerank(base: Tensor, queries: Tensor, rows: Tensor) -> Tensor:
    differences = base[rows.clamp(max=len(base) - 1)].sub_(queries[:, None])
    distances = differences.square_().sum(2).masked_fill_(rows >= len(base), torch.inf)
    return rows.gather(1, distances.argsort(dim=1, stable=True)[:, :NEIGHBOURS])


def nearest_rows(base: Tensor, queries: Tensor) -> Tensor:
    """By L2, which on unit vectors is also the order by inner product; ties to the lower row."""
    norms = torch.cat([rows.square().sum(1) for rows in torch.split(base, _BLOCK_ROWS)])
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        rows = torch.cat(
            [_shortlist(base, norms, part) for part in torch.split(queries, _BLOCK_QUERIES)]
        )
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False
    parts = zip(
        torch.split(queries, _RERANKED_QUERIES), torch.split(rows, _RERANKED_QUERIES), strict=True
    )
    return torch.cat([_rerank(base, part, shortlist) for part, shortlist in parts])


def recall(found: Tensor, truth: Tensor) -> float:
    """recall@10, over the queries that both cover."""
    count = min(len(found), len(truth))
    found = found[:count, :NEIGHBOURS].to(truth.device)
    return (truth[:count, :, None] == found[:, None, :]).any(2).float().mean().item()
