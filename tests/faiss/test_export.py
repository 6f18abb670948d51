"""Our indexes, opened by Faiss."""

import faiss
import gpuann
import numpy as np
import pytest
from comparing import (
    BASE,
    DIMENSION,
    IDS,
    LISTS,
    PROBES,
    QUERIES,
    K,
    assert_same_hits,
    rerank_depth,
)

CODES = {"kind": "ivf-pq", "refine": False}
IVF_PQ = CODES | {"lists": LISTS, "probes": PROBES, "subquantizers": 8, "bits": 5}
SHAPES = {
    "flat": {"kind": "flat"},
    "flat-f16": {"kind": "flat", "vector_type": "float16"},
    "defaults": CODES,
    **{f"{bits}-bits": IVF_PQ | {"bits": bits} for bits in range(4, 9)},
    "uneven": IVF_PQ | {"subquantizers": 7},
    "refine": IVF_PQ | {"refine": True},
    "rotated-uneven": IVF_PQ | {"rotation": True, "subquantizers": 7},
    "rotated-refine": IVF_PQ | {"rotation": True, "refine": True},
    "refine-f16-uneven": IVF_PQ | {"refine": True, "vector_type": "float16", "subquantizers": 13},
}
METRICS = ("l2", "ip", "cosine")


def exported(ours: gpuann.Index, path: str) -> faiss.Index:
    ours.save(path, "faiss")
    return faiss.read_index(path)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("shape", SHAPES)
def test_faiss_gives_our_hits(context: gpuann.Context, path: str, shape: str, metric: str) -> None:
    options = SHAPES[shape]
    if metric == "ip":  # Faiss has no place for the spreads by which we rank the lists
        options = options | {"probes": len(BASE)}
    ours = gpuann.Index(DIMENSION, device=context, metric=metric, **options)
    ours.train(BASE)
    ours.add(BASE, IDS)
    theirs = exported(ours, path)
    assert (theirs.ntotal, theirs.d, theirs.is_trained) == (len(BASE), DIMENSION, True)
    reloaded = gpuann.load(path, device=context)
    ours.set_search_defaults(probes=reloaded.options["probes"])  # Faiss was given these
    assert_same_hits(ours, theirs, distance_scale=2 if metric == "cosine" else 1)
    assert_same_hits(reloaded, theirs)


def test_faiss_re_ranks_to_the_depth_of_the_index(context: gpuann.Context, path: str) -> None:
    ours = gpuann.Index(DIMENSION, device=context, **SHAPES["refine"])
    ours.train(BASE)
    ours.add(BASE, IDS)
    tuning = ours.tune(QUERIES, K, 0.8)
    assert tuning.reached
    ours.set_search_defaults(probes=tuning.probes, rerank=15)
    theirs = exported(ours, path)
    assert rerank_depth(theirs) == 15
    assert_same_hits(ours, theirs)


@pytest.mark.parametrize("shape", ["flat", "uneven", "refine", "rotated-refine"])
@pytest.mark.parametrize("metric", ["l2", "cosine"])
def test_faiss_can_fill_an_index_that_we_trained(
    context: gpuann.Context, path: str, shape: str, metric: str
) -> None:
    options = SHAPES[shape]
    if metric == "ip":  # Faiss has no place for the spreads by which we rank the lists
        options = options | {"probes": len(BASE)}
    ours = gpuann.Index(DIMENSION, device=context, metric=metric, **options)
    ours.train(BASE)
    theirs = exported(ours, path)
    ours.add(BASE, IDS)
    theirs.add_with_ids(BASE, IDS)
    assert_same_hits(ours, theirs, distance_scale=2 if metric == "cosine" else 1)


@pytest.mark.parametrize("shape", ["5-bits", "refine-f16-uneven"])
@pytest.mark.parametrize("metric", METRICS)
def test_faiss_can_train_an_untrained_index(
    context: gpuann.Context, path: str, shape: str, metric: str
) -> None:
    theirs = exported(gpuann.Index(DIMENSION, device=context, metric=metric, **SHAPES[shape]), path)
    assert not theirs.is_trained
    theirs.train(BASE)
    theirs.add_with_ids(BASE, IDS)
    assert np.isin(theirs.search(QUERIES, K)[1], IDS).all()
