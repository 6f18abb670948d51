"""The kind of index that `build` takes, and the flags of scalar codes."""

import numpy as np
import pytest
from cli_support import fields, gpuann, hits, info, nearest, refusal


def built(data, *flags):
    gpuann("build", data / "base.npy", "-o", "index", *flags)
    return info("index")


def recall_of(data, index):
    base, queries = np.load(data / "base.npy"), np.load(data / "queries.npy")
    found, _ = hits(gpuann("search", index, data / "queries.npy", "-k", 10), 10)
    return (found[:, :, None] == nearest(base, queries, 10)[0][:, None]).any(2).mean()


@pytest.mark.parametrize(
    ("flags", "kind"),
    [
        ("", "auto"),
        ("--lists 8 --no-refine", "auto"),
        ("--components 12 --bits 2", "auto"),
        ("--kind ivf-scalar --bits 1", "ivf-scalar"),
        ("--bits 4", "ivf-pq"),
        ("--subquantizers 4", "ivf-pq"),
        ("--rotation off", "ivf-pq"),
        ("--scoring fp32", "auto"),
        ("--precomputed-terms off", "auto"),
    ],
)
def test_a_flag_of_pq_asks_for_pq(data, flags, kind):
    assert built(data, *flags.split())["kind"] == kind


def test_info_shows_what_was_chosen_or_named(data):
    names = "components", "bits", "second list", "vector type"
    chosen = built(data)
    assert [chosen[name] for name in names] == ["16", "8", "on", "fp32"]
    assert recall_of(data, "index") >= 0.95
    named = built(data, *"--components 9 --bits 3 --second-list off --vector-type int8".split())
    assert [named[name] for name in names] == ["9", "3", "off", "int8"]


def test_stored_vectors_are_trained_again_for_faiss(data):
    lists = built(data)["lists"]
    assert "IVF-PQ" in gpuann("convert", "index", "index.faiss", "--to", "faiss").stderr
    assert (info("index.faiss")["kind"], info("index.faiss")["lists"]) == ("ivf-pq", lists)
    assert recall_of(data, "index.faiss") >= 0.9
    built(data, "--no-refine")
    assert "scalar codes" in refusal("convert", "index", "index.faiss", "--to", "faiss")


def test_the_grid_allows_for_queries_in_bytes(data):
    built(data, "--no-refine")
    flags = "--batches", 300, "--probes", 4, "--baseline", "cpu:reference"
    assert "at least" in fields(gpuann("bench", "grid", "index", *flags).stderr)["agreement"]
