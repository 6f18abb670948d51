"""Files that Faiss wrote."""

from pathlib import Path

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

L2, PRODUCT = faiss.METRIC_L2, faiss.METRIC_INNER_PRODUCT


def ivf_pq(
    dimension: int = DIMENSION, metric: int = L2, probe_metric: int = L2
) -> faiss.IndexIVFPQ:
    return faiss.IndexIVFPQ(
        faiss.IndexFlat(dimension, probe_metric), dimension, LISTS, 8, 5, metric
    )


def trained(index: faiss.Index) -> faiss.Index:
    if (ivf := faiss.try_extract_index_ivf(index)) is not None:
        ivf.nprobe = PROBES
    index.train(BASE)
    return index


def filled(index: faiss.Index, with_ids: bool = False) -> faiss.Index:
    trained(index)
    if with_ids:
        index.add_with_ids(BASE, IDS)
    else:
        index.add(BASE)
    return index


def refined(base: faiss.Index) -> faiss.Index:
    index = faiss.IndexRefineFlat(base)
    index.k_factor = 3
    return index


def check_import(context: gpuann.Context, path: str, theirs: faiss.Index) -> None:
    """The index gives Faiss's hits: as loaded, from our own format, and exported again."""
    faiss.write_index(theirs, path)
    ours = gpuann.load(path, device=context)
    assert (ours.info().rows, ours.info().dimension) == (theirs.ntotal, DIMENSION)
    assert_same_hits(ours, theirs, rerank=rerank_depth(theirs))

    ours.save(path)
    ours = gpuann.load(path, device=context)
    assert_same_hits(ours, theirs, rerank=rerank_depth(theirs))

    ours.save(path, "faiss")
    exported = faiss.read_index(path)
    assert_same_hits(ours, exported, rerank=rerank_depth(exported))


def refusal(context: gpuann.Context, path: str, theirs: faiss.Index, error: type) -> str:
    faiss.write_index(theirs, path)
    with pytest.raises(error) as raised:
        gpuann.load(path, device=context)
    return str(raised.value).replace(path, "")


@pytest.mark.parametrize("metric", [L2, PRODUCT])
@pytest.mark.parametrize(
    "recipe",
    [
        "Flat",
        "IDMap,Flat",
        "IDMap2,Flat",
        "PCA12,Flat",
        "IDMap,L2norm,Flat",
        *(f"IVF16,PQ6x{bits}np" for bits in range(4, 9)),
        "IVF16_HNSW8,PQ8x5np",
        "IDMap,IVF16,PQ8x5np",
        "PCA16,IVF16,PQ8x5np",
        "PCAR16,L2norm,IVF16,PQ8x5np",
        "RR32,IVF16,PQ8x5np",
        "Pad28,IVF16,PQ7x5np",
        "ITQ16,IVF16,PQ8x5np",
    ],
)
def test_factory_indexes(context: gpuann.Context, path: str, recipe: str, metric: int) -> None:
    index = faiss.index_factory(DIMENSION, recipe, metric)
    check_import(context, path, filled(index, with_ids=recipe.startswith(("IDMap", "IVF"))))


@pytest.mark.parametrize("by_residual", [True, False])
@pytest.mark.parametrize("probe_metric", [L2, PRODUCT])
@pytest.mark.parametrize("metric", [L2, PRODUCT])
def test_quantizer_settings(
    context: gpuann.Context, path: str, metric: int, probe_metric: int, by_residual: bool
) -> None:
    index = ivf_pq(metric=metric, probe_metric=probe_metric)
    index.by_residual = by_residual
    check_import(context, path, filled(index))


@pytest.mark.parametrize("outputs", [DIMENSION, 16])
def test_opq(context: gpuann.Context, path: str, outputs: int) -> None:
    rotation = faiss.OPQMatrix(DIMENSION, 8, outputs)
    rotation.niter = 2
    rotation.niter_pq_0 = 2
    check_import(context, path, filled(faiss.IndexPreTransform(rotation, ivf_pq(outputs))))


@pytest.mark.parametrize("metric", [L2, PRODUCT])
def test_centring_and_dropping_components(context: gpuann.Context, path: str, metric: int) -> None:
    dropping = faiss.RemapDimensionsTransform(DIMENSION, 16)
    index = faiss.IndexPreTransform(dropping, ivf_pq(16, metric, metric))
    index.prepend_transform(faiss.CenteringTransform(DIMENSION))
    check_import(context, path, filled(index))


@pytest.mark.parametrize("metric", [L2, PRODUCT])
def test_refine(context: gpuann.Context, path: str, metric: int) -> None:
    index = faiss.IndexIDMap(refined(ivf_pq(DIMENSION, metric, metric)))
    check_import(context, path, filled(index, with_ids=True))


def test_transforms_on_both_sides_of_refine(context: gpuann.Context, path: str) -> None:
    base = faiss.IndexPreTransform(faiss.PCAMatrix(20, 16), ivf_pq(16))
    normalised = faiss.IndexPreTransform(faiss.NormalizationTransform(20), refined(base))
    index = faiss.IndexPreTransform(faiss.PCAMatrix(DIMENSION, 20), faiss.IndexIDMap2(normalised))
    check_import(context, path, filled(index, with_ids=True))


@pytest.mark.parametrize("kind", [1, 2], ids=["array", "hash-table"])
def test_direct_maps(context: gpuann.Context, path: str, kind: int) -> None:
    index = ivf_pq()
    index.set_direct_map_type(kind)
    check_import(context, path, filled(index))


def test_a_plain_index_is_exported_as_the_bytes_it_came_in(
    context: gpuann.Context, path: str
) -> None:
    index = trained(ivf_pq())
    for rows in (0, 3, 1000):  # Faiss lists the sizes of few lists in another form
        index.add(BASE[:rows])
        faiss.write_index(index, path)
        exported = gpuann.load(path, device=context).to_bytes("faiss")
        assert exported == Path(path).read_bytes()


def test_rows_can_be_added_after_loading(context: gpuann.Context, path: str) -> None:
    theirs = trained(refined(faiss.IndexPreTransform(faiss.PCAMatrix(DIMENSION, 16), ivf_pq(16))))
    theirs.add(BASE[:500])
    faiss.write_index(theirs, path)
    ours = gpuann.load(path, device=context)
    ours.add(BASE[500:])
    theirs.add(BASE[500:])
    assert_same_hits(ours, theirs, rerank=rerank_depth(theirs))


def test_an_untrained_index_keeps_its_shape(context: gpuann.Context, path: str) -> None:
    faiss.write_index(ivf_pq(metric=PRODUCT), path)
    ours = gpuann.load(path, device=context)
    assert not ours.info().trained
    ours.train(BASE)
    ours.add(BASE)
    options = ours.options
    assert (options["lists"], options["subquantizers"], options["bits"]) == (LISTS, 8, 5)
    assert options["metric"] == "ip"
    assert (ours.search(QUERIES, K, probes=LISTS).ids >= 0).all()


@pytest.mark.parametrize(
    ("recipe", "named"),
    [
        ("IVF16,Flat", "'IwFl' (IndexIVFFlat)"),
        ("IVF16,SQ8", "'IwSq' (IndexIVFScalarQuantizer)"),
        ("IVF16,PQ8x4fs", "'IwPf' (IndexIVFPQFastScan)"),
        ("IVF16,PQ8x3np", "3 bits"),
        ("IMI2x2,PQ8x4np", "'Imiq' (MultiIndexQuantizer) as its coarse quantizer"),
        ("IVF16,PQ8x4np,Refine(SQ8)", "'IxSQ' (IndexScalarQuantizer) as its refine index"),
        ("PCA8,HNSW8", "'IHNf' (IndexHNSW)"),
        ("PQ8x4np", "'IxPq' (IndexPQ)"),
    ],
)
def test_other_records_are_refused_by_name(
    context: gpuann.Context, path: str, recipe: str, named: str
) -> None:
    index = filled(faiss.index_factory(DIMENSION, recipe))
    assert named in refusal(context, path, index, gpuann.UnavailableError)


def test_other_metrics_are_refused(context: gpuann.Context, path: str) -> None:
    index = filled(faiss.IndexFlat(DIMENSION, faiss.METRIC_L1))
    assert "metric 2" in refusal(context, path, index, gpuann.UnavailableError)


@pytest.mark.parametrize("recipe", ["IDMap,Flat", "IVF16,PQ8x4np"])
def test_negative_ids_are_refused_by_name(context: gpuann.Context, path: str, recipe: str) -> None:
    index = trained(faiss.index_factory(DIMENSION, recipe))
    index.add_with_ids(BASE[:3], np.array([70, 70, -5]))
    assert "id -5 " in refusal(context, path, index, gpuann.CorruptDataError)


@pytest.mark.parametrize("recipe", ["IDMap,Flat", "IVF16,PQ8x4np", "IDMap,IVF16,PQ8x4np,RFlat"])
def test_repeated_ids_can_be_searched(context: gpuann.Context, path: str, recipe: str) -> None:
    theirs = trained(faiss.index_factory(DIMENSION, recipe))
    theirs.add_with_ids(BASE, IDS % 50 + 2**40)
    faiss.write_index(theirs, path)
    ours = gpuann.load(path, device=context)
    _, ids = ours.search(QUERIES, K, rerank=rerank_depth(theirs))
    assert np.mean(ids == theirs.search(QUERIES, K)[1]) > 0.97
    assert ours.info().rows == len(BASE)
    for call in lambda: ours.add(BASE[:1]), ours.to_bytes:
        with pytest.raises(gpuann.UnavailableError, match=f"id {2**40} is repeated"):
            call()
