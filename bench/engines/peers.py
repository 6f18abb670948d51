"""The peers, and the cells that each runs. This loads none of them."""

from collections.abc import Callable

from bench.harness.cells import QUERIES, SHARED_PREDICATES, TEXT_WORKLOADS, Cell

_SEARCHES = ("ivfpq", "small", "exact")


def _is_large_curve(cell: Cell) -> bool:
    return cell.part == "curves" and cell.batch == QUERIES


PEERS: dict[str, Callable[[Cell], bool]] = {
    "torch": lambda cell: cell.part == "select",
    "faiss": lambda cell: (
        cell.part in (*_SEARCHES, "select", "curves", "cliffs")
        and cell.workload not in TEXT_WORKLOADS
    ),
    "cuvs": lambda cell: cell.part in (*_SEARCHES, "build") or _is_large_curve(cell),
    "cuvs-cagra": lambda cell: (
        cell.part == "curves"
        or (cell.part == "attributes" and (cell.action, cell.amount) in SHARED_PREDICATES)
    ),
    "cuvs-rabitq": lambda cell: _is_large_curve(cell) and cell.workload in TEXT_WORKLOADS,
    "flashlib": lambda cell: cell.part in (*_SEARCHES, "build", "curves") and cell.batch == QUERIES,
    "flashlib-cagra": _is_large_curve,
    "faiss-kmeans": lambda cell: cell.action == "k-means",
    "cuvs-kmeans": lambda cell: cell.action == "k-means",
}
