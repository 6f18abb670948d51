"""True neighbours, found with PyTorch alone."""

import torch
from torch import Tensor

NEIGHBOURS = 10

# A shortlist comes from a tf32 product, and these extra rows leave room for its rounding.
_SPARE_ROWS = 54

# The best n rows lie in the n groups with the best minima, which are far quicker to select from.
_GROUP_ROWS = 64

_BLOCK_ROWS = 1 << 19
_BLOCK_QUERIES = 1024


def _smallest(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Up to `count` of each row, in no order, and their columns."""
    best, columns = values.topk(min(count, values.shape[1]), largest=False, sorted=False)
    return best, columns


def _best_of_block(
    rows: Tensor, norms: Tensor, queries: Tensor, count: int
) -> tuple[Tensor, Tensor]:
    scores = torch.addmm(norms, -2 * queries, rows.T)
    if len(rows) <= count * _GROUP_ROWS:
        return _smallest(scores, count)
    if spare := -len(rows) % _GROUP_ROWS:
        scores = torch.nn.functional.pad(scores, (0, spare), value=torch.inf)
    _, groups = _smallest(scores.view(len(queries), -1, _GROUP_ROWS).amin(2), count)
    within = torch.arange(_GROUP_ROWS, device=rows.device)
    members = (groups[:, :, None] * _GROUP_ROWS + within).flatten(1)
    best, places = _smallest(scores.gather(1, members), count)
    return best, members.gather(1, places)


def _shortlist(base: Tensor, norms: Tensor, queries: Tensor, count: int) -> Tensor:
    """Ascending row numbers for each query."""
    scores, rows = [], []
    for start in range(0, len(base), _BLOCK_ROWS):
        block = slice(start, start + _BLOCK_ROWS)
        best, places = _best_of_block(base[block], norms[block], queries, count)
        scores.append(best)
        rows.append(start + places)
    _, kept = _smallest(torch.cat(scores, 1), count)
    return torch.cat(rows, 1).gather(1, kept).sort().values


def _rerank(base: Tensor, queries: Tensor, rows: Tensor, k: int) -> Tensor:
    distances = base[rows].sub_(queries[:, None]).square_().sum(2)
    return rows.gather(1, distances.argsort(dim=1, stable=True)[:, :k])


def nearest_rows(base: Tensor, queries: Tensor, k: int = NEIGHBOURS) -> Tensor:
    """By L2, which on unit vectors is also the order by inner product; ties to the lower row."""
    norms = torch.cat([rows.square().sum(1) for rows in torch.split(base, _BLOCK_ROWS)])
    torch.backends.cuda.matmul.allow_tf32 = True
    try:
        return torch.cat(
            [
                _rerank(base, part, _shortlist(base, norms, part, k + _SPARE_ROWS), k)
                for part in torch.split(queries, _BLOCK_QUERIES)
            ]
        )
    finally:
        torch.backends.cuda.matmul.allow_tf32 = False


def nearest_in_groups(
    base: Tensor, queries: Tensor, row_groups: Tensor, query_groups: Tensor, k: int
) -> Tensor:
    """Each query's among the rows of its own group, and -1 where those run out."""
    norms = torch.cat([rows.square().sum(1) for rows in torch.split(base, _BLOCK_ROWS)])
    nearest = torch.full((len(queries), k), -1, device=base.device)
    for part in torch.split(query_groups.argsort(), _BLOCK_QUERIES // 4):
        rows = torch.isin(row_groups, query_groups[part].unique()).nonzero().flatten()
        scores = torch.addmm(norms[rows], -2 * queries[part], base[rows].T)
        scores.masked_fill_(row_groups[rows] != query_groups[part, None], torch.inf)
        best, columns = _smallest(scores, k)
        nearest[part, : best.shape[1]] = rows[columns].masked_fill(best.isinf(), -1)
    return nearest


def nearest_from(base: Tensor, queries: Tensor, values: Tensor, least: Tensor, k: int) -> Tensor:
    """Each query's among the rows whose value is at least its own, of which there must be k."""
    norms = torch.cat([rows.square().sum(1) for rows in torch.split(base, _BLOCK_ROWS)])
    nearest = []
    for part in torch.split(torch.arange(len(queries), device=base.device), _BLOCK_QUERIES // 4):
        scores = torch.addmm(norms, -2 * queries[part], base.T)
        nearest.append(_smallest(scores.masked_fill_(values < least[part, None], torch.inf), k)[1])
    return torch.cat(nearest)


def recall(found: Tensor, truth: Tensor) -> float:
    """At the k of `truth`, less its slots of -1, over the queries that both cover."""
    count = min(len(found), len(truth))
    found, truth = found[:count, : truth.shape[1]].to(truth.device), truth[:count]
    return (truth[:, :, None] == found[:, None, :]).any(2)[truth >= 0].float().mean().item()


def recall_by_halves(found: Tensor, truth: Tensor) -> tuple[float, float]:
    """Over the first half of the judged queries, to tune on; and over the rest, to report."""
    if not (half := len(truth) // 2):
        raise ValueError("tuning needs the true neighbours of two queries or more")
    return recall(found, truth[:half]), recall(found[half:], truth[half:])
