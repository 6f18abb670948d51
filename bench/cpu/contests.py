"""What gpuann and Faiss are compared at, on one workload."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import faiss
import gpuann

from bench.cpu import searchers
from bench.cpu.searchers import FaissIndex, Searcher
from bench.cpu.timing import Figure, fastest, search, search_once, timed
from bench.cpu.workloads import Data
from bench.databases.data_sets import nearest_rows

WANTED_RECALL = 0.95

_PROBES: tuple[int, ...] = (*range(1, 8), *range(8, 20, 2), *range(20, 48, 4), 48, 56, 64, 80, 96)
_DEPTHS = 160, 80, 50, 30, 20, 15
_EXACT_SINGLES = 10

# Two indexes are compared over these. Over 500, equally good ones differ in recall by up to 0.015.
_BUILD_QUERIES = 4000

# The ways in which an index can search with this note, probes and re-ranking depth.
_Setting = Callable[[str, int, int], list[Searcher]]


class Outcome(NamedTuple):
    task: str
    batch: int | None  # None for a build
    ours: Figure
    theirs: Figure
    goal: float | None  # for their time over ours


class Contests:
    def __init__(self, data: Data, threads: int) -> None:
        self._data, self._threads = data, threads
        self._settings = data.settings
        self._context = gpuann.Context("cpu", threads=threads)

    def build(self) -> Iterator[Outcome]:
        """Training and adding. Each index is then searched by its maker, for its recall."""
        our_seconds, our_index = self._built
        faiss.omp_set_num_threads(self._threads)
        their_seconds, their_index = timed(lambda: searchers.build_ivfpq(self._data))
        queries = self._data.queries[:_BUILD_QUERIES]
        data = dataclasses.replace(self._data, truth=nearest_rows(self._data.base, queries))

        def figure(searcher: Searcher, seconds: float) -> Figure:
            return search_once(searcher, data, len(queries), len(queries))._replace(seconds=seconds)

        ours = figure(self._our_codes(our_index), our_seconds)
        theirs = figure(self._their_codes(their_index)[0], their_seconds)
        yield Outcome("build", None, ours, theirs, 1)

    def ivfpq(self) -> Iterator[Outcome]:
        """Both search gpuann's index, without re-ranking."""
        ours = [[self._our_codes(self._built[1])]]
        theirs = [self._their_codes(self._exported_codes)]
        yield self._race("IVF-PQ", ours, theirs, self._settings.queries, 2)
        yield self._race("IVF-PQ", ours, theirs, 1, 1.2)

    def exact(self) -> Iterator[Outcome]:
        index = searchers.build_ours(self._context, self._data, kind="flat")
        ours = [[searchers.ours(index)]]
        theirs = [searchers.theirs(searchers.build_flat(self._data), self._threads)]
        yield self._race("exact", ours, theirs, self._settings.judged_queries, 1)
        yield self._race("exact", ours, theirs, 1, 1, _EXACT_SINGLES)

    def recall(self) -> Iterator[Outcome]:
        """Each at its fastest index and setting that reach the wanted recall, with re-ranking."""
        ours, theirs = [], []
        for lists in self._settings.lists, 2 * self._settings.lists:
            for second_list, note in (True, ", two a row"), (False, ""):
                options = {"kind": "auto", "lists": lists, "second_list": second_list}
                index = searchers.build_ours(self._context, self._data, **options)
                code = f"{index.options['components']} x {index.options['bits']} bits"
                ours += self._reaching(self._our_setting(index), f"{code}, {lists} lists{note}")
            faiss.omp_set_num_threads(self._threads)
            for note, peer in searchers.build_fast_scans(self._data, lists):
                setting = functools.partial(searchers.theirs, peer, self._threads)
                theirs += self._reaching(setting, f"{note}, {lists} lists")
                faiss.omp_set_num_threads(self._threads)
        for name, found in ("gpuann", ours), ("Faiss", theirs):
            if not found:
                raise ValueError(f"no setting of {name} reaches a recall of {WANTED_RECALL}")
        for batch in self._settings.queries, 1:
            yield self._race(f"recall {WANTED_RECALL}", ours, theirs, batch, 1.5)

    @functools.cached_property
    def _built(self) -> tuple[float, gpuann.Index]:
        shape = {"lists": self._settings.lists, "subquantizers": self._settings.subquantizers}
        options = {**shape, "refine": True, "rotation": False}
        return timed(lambda: searchers.build_ours(self._context, self._data, **options))

    @functools.cached_property
    def _exported_codes(self) -> FaissIndex:
        return searchers.export_codes(self._built[1])

    def _our_codes(self, index: gpuann.Index) -> Searcher:
        return searchers.ours(index, probes=self._settings.probes, rerank=0)

    def _their_codes(self, index: FaissIndex) -> list[Searcher]:
        return searchers.theirs(index, self._threads, probes=self._settings.probes)

    @staticmethod
    def _our_setting(index: gpuann.Index) -> _Setting:
        return lambda note, probes, depth: [
            searchers.ours(index, note, probes=probes, rerank=depth)
        ]

    def _trial(self, searcher: Searcher) -> Figure:
        count = self._settings.judged_queries
        return search_once(searcher, self._data, count, count)

    def _reaching(self, setting: _Setting, name: str) -> list[list[Searcher]]:
        """For each depth, the fewest probes that are enough. Less depth never needs fewer."""
        found = []
        candidates = _PROBES
        for depth in _DEPTHS:
            for probes in candidates:
                ways = setting(f"{name}, {probes} probes, depth {depth}", probes, depth)
                if self._trial(ways[0]).recall >= WANTED_RECALL:
                    break
            else:
                break
            found.append(ways)
            # Less depth saves too little to pay for more than twice the probes.
            candidates = tuple(more for more in _PROBES if probes <= more <= 2 * probes)
        return found

    def _race(
        self,
        task: str,
        ours: Sequence[list[Searcher]],
        theirs: Sequence[list[Searcher]],
        batch: int,
        goal: float | None,
        singles: int | None = None,
    ) -> Outcome:
        count = batch if batch > 1 else singles or self._settings.judged_queries

        def best(settings: Sequence[list[Searcher]]) -> Figure:
            allowed = [way for ways in settings for way in (ways if batch == 1 else ways[:1])]
            return search(fastest(allowed, self._data, batch), self._data, batch, count)

        return Outcome(task, batch, best(ours), best(theirs), goal)
