"""build, search, knn, info and convert."""

import os
import pty
import re
from pathlib import Path

import numpy as np
import pytest
from cli_support import DEVICE, bin_bytes, fields, gpuann, hits, info, nearest, vecs_bytes

METRICS = ["l2", "ip", "cosine"]


def truth_of(data, k, metric="l2"):
    return nearest(np.load(data / "base.npy"), np.load(data / "queries.npy"), k, metric)


def recall(ids, true_ids):
    return np.mean([np.isin(true, found) for found, true in zip(ids, true_ids, strict=True)])


def search(data, index, *flags):
    return gpuann("search", index, data / "queries.npy", "-k", 10, *flags)


@pytest.mark.parametrize("metric", METRICS)
def test_knn_is_exact(data, metric):
    result = gpuann("knn", data / "base.npy", data / "queries.npy", "-k", 5, "--metric", metric)
    ids, distances = hits(result, 5)
    true_ids, true_distances = truth_of(data, 5, metric)
    assert np.array_equal(ids, true_ids)
    assert np.allclose(distances, true_distances, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("metric", METRICS)
def test_refined_index_finds_the_neighbours(data, metric):
    built = gpuann("build", data / "base.npy", "-o", "index", "--metric", metric, "--refine")
    assert built.stdout == ""
    assert info("index")["metric"] == metric
    ids, _ = hits(search(data, "index"), 10)
    assert recall(ids, truth_of(data, 10, metric)[0]) >= 0.95


def test_build_options_reach_the_file(data):
    options = {
        "lists": "12",
        "subquantizers": "5",
        "bits": "6",
        "probes": "3",
        "vector-type": "fp16",
        "scoring": "fp32",
        "precomputed-terms": "off",
        "id-storage": "32",
        "vector-storage": "host",
        "distribution": "shards",
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    gpuann("build", data / "base.npy", "-o", "index", "--refine", *flags)
    expected = {name.replace("-", " "): value for name, value in options.items()}
    expected |= {"kind": "ivf-pq", "rows": "2000", "dimension": "16", "code bytes": "4"}
    assert expected.items() <= info("index").items()


def test_seed_decides_the_index(data):
    def built(seed):
        gpuann(
            "build", data / "base.npy", "-o", "index", "--bits", 4, "--seed", seed, "--no-refine"
        )
        return search(data, "index").stdout

    assert built(7) == built(7) != built(8)


@pytest.mark.parametrize(
    ("rows", "flags", "kind"),
    [
        (0, [], "flat"),
        (1, [], "flat"),
        (99, ["--refine", "--subquantizers", 4, "--probes", 2], "flat"),
        (255, [], "flat"),
        (256, [], "auto"),
        (299, ["--lists", 300], "flat"),
        (16, ["--bits", 4], "ivf-pq"),
    ],
)
def test_too_few_rows_give_an_exact_index(data, rows, flags, kind):
    base = np.load(data / "base.npy")[:rows]
    np.save("base.npy", base)
    built = gpuann("build", "base.npy", "-o", "index", *flags)
    assert info("index")["kind"] == kind
    assert ("the index is exact" in built.stderr) == (kind == "flat")
    if rows == 0:
        assert search(data, "index").stdout == ""
    elif kind == "flat":
        ids, _ = hits(search(data, "index"), min(rows, 10))
        assert np.array_equal(ids, nearest(base, np.load(data / "queries.npy"), 10)[0])


def test_row_ids(data):
    row_ids = 2**40 + 3 * np.arange(2000)
    np.save("ids.npy", row_ids)
    gpuann("build", data / "base.npy", "-o", "index", "--kind", "flat", "--row-ids", "ids.npy")
    assert np.array_equal(hits(search(data, "index"), 10)[0], row_ids[truth_of(data, 10)[0]])


def test_probes_and_rerank_change_the_search(data):
    index = data / "refined.idx"
    everything = search(data, index, "--probes", 16, "--rerank", 2000)
    assert np.array_equal(hits(everything, 10)[0], truth_of(data, 10)[0])
    by_codes = search(data, data / "plain.idx", "--probes", 4)
    assert search(data, index, "--probes", 4, "--rerank", 0).stdout == by_codes.stdout

    def lines(probes):
        result = gpuann("search", index, data / "queries.npy", "-k", 2000, "--probes", probes)
        return result.stdout.count("\n")

    assert lines(1) < lines(4) < lines(16) == 40 * 2000


@pytest.mark.parametrize("distribution", ["replicas", "shards"])
def test_several_devices(data, distribution):
    flags = ["--device", f"{DEVICE},{DEVICE}", "--distribution", distribution, "--probes", 16]
    ids, _ = hits(search(data, data / "refined.idx", *flags, "--rerank", 100), 10)
    assert np.array_equal(ids, truth_of(data, 10)[0])


@pytest.mark.parametrize("name", ["truth.npy", "truth.ivecs", "truth.ibin", "with-distances.ibin"])
def test_recall_is_reported(data, name):
    true_ids, distances = truth_of(data, 20)
    narrow = true_ids.astype(np.int32)
    np.save("truth.npy", true_ids)
    Path("truth.ivecs").write_bytes(vecs_bytes(narrow))
    Path("truth.ibin").write_bytes(bin_bytes(narrow))
    Path("with-distances.ibin").write_bytes(bin_bytes(narrow) + distances.astype("f4").tobytes())

    result = search(data, data / "plain.idx", "--truth", name)
    expected = recall(hits(result, 10)[0], true_ids[:, :10])
    assert 0.5 < expected < 1
    assert fields(result.stderr)["recall@10"] == f"{expected:.4f}"
    assert re.search(r"40 queries in [\d.]+ ms, \d+ queries per second", result.stderr)


def test_output_files_hold_what_is_printed(data):
    def write(ids, distances):
        return search(data, data / "plain.idx", "--ids-out", ids, "--distances-out", distances)

    # Equality also shows that distances are printed with all their digits.
    ids, distances = hits(write("i.NPY", "d.npy"), 10)
    assert np.load("i.NPY").dtype == np.int64
    assert np.array_equal(np.load("i.NPY"), ids)
    assert np.array_equal(np.load("d.npy"), distances)
    write("i.ivecs", "d.fbin")
    write("i.ibin", "d.fvecs")
    assert Path("i.ivecs").read_bytes() == vecs_bytes(ids.astype(np.int32))
    assert Path("i.ibin").read_bytes() == bin_bytes(ids.astype(np.int32))
    assert Path("d.fvecs").read_bytes() == vecs_bytes(distances)
    assert Path("d.fbin").read_bytes() == bin_bytes(distances)
    assert len(os.listdir()) == 6


def test_spare_slots_and_bad_queries():
    np.save("base.npy", [[0.0], [1000.0]])
    np.save("queries.npy", [[np.nan], [0.0]])
    result = gpuann("knn", "base.npy", "queries.npy", "-k", 3, "--ids-out", "ids.npy")
    assert result.stdout == "1\t0\t0\t0\n1\t1\t1\t1000000\n"
    assert "no hits for 1 query, first for query 0" in result.stderr
    assert np.load("ids.npy").tolist() == [[-1, -1, -1], [0, 1, -1]]


def test_no_queries(data):
    np.save("none.npy", np.zeros((0, 16)))
    result = gpuann("search", data / "plain.idx", "none.npy", "-k", 3, "--ids-out", "ids.npy")
    assert result.stdout == ""
    assert np.load("ids.npy").shape == (0, 3)


def test_repeats_and_stages(data):
    result = search(data, data / "plain.idx", "--repeat", 2, "--stages")
    assert result.stdout == search(data, data / "plain.idx").stdout
    words = fields(result.stderr)["GPU ms"].split()
    assert words[::2] == ["transfer", "coarse", "bound", "scan", "select", "rerank"]
    assert (sum(map(float, words[1::2])) > 0) == DEVICE.startswith("cuda")


def test_report_says_what_a_search_did(data):
    def report(*flags):
        said = fields(search(data, data / "refined.idx", "--report", "--repeat", 1, *flags).stderr)
        return said["per query"], said["exact scans"]

    everything = report("--probes", 16, "--rerank", 50)
    assert everything == ("16.0 probes, 2000.0 rows scanned, 50.0 rows re-ranked", "0")
    assert report("--recall", 1) == ("0.0 probes, 2000.0 rows scanned, 0.0 rows re-ranked", "40")


def test_info_gives_the_recall_the_drift_and_the_fingerprint(data):
    gpuann(
        "build",
        data / "base.npy",
        "-o",
        "index",
        "--kind",
        "ivf-pq",
        "--lists",
        16,
        "--recall",
        0.9,
    )
    about, usual = info("index"), info(data / "refined.idx")
    assert (about["recall"], usual["recall"], usual["refine"]) == ("0.9", "0.95", "on")
    assert (about["drift"], about["training due"]) == ("1.00", "no")
    assert re.fullmatch("[0-9a-f]{16}", about["fingerprint"])
    assert about["fingerprint"] == usual["fingerprint"] != info(data / "plain.idx")["fingerprint"]


def test_every_command_takes_a_faiss_file(data):
    gpuann("convert", data / "refined.idx", "index.faiss", "--to", "faiss")
    gpuann("convert", "index.faiss", "back.idx", "--to", "gpuann")
    assert Path("index.faiss").read_bytes()[:1] == b"I"  # as each of Faiss's tags starts
    assert Path("back.idx").read_bytes()[:8] == (data / "refined.idx").read_bytes()[:8]
    expected, _ = hits(search(data, data / "refined.idx", "--probes", 4), 10)
    for name in ("index.faiss", "back.idx"):
        assert info(name)["rows"] == "2000"
        assert np.array_equal(hits(search(data, name, "--probes", 4), 10)[0], expected)


def test_info_and_help():
    about = info()
    assert gpuann("--version").stdout == f"gpuann {about['version']}\n"
    assert about["max dimension"] == "16384"
    assert about["auto"].startswith("cpu") == about["cuda:0"].startswith("unavailable")
    assert "--subquantizers" in gpuann("build", "--help").stdout


@pytest.mark.parametrize(
    "line",
    [
        "info",
        "info plain.idx --device auto",
        "build queries.npy -o /dev/null --device auto",
        "search plain.idx queries.npy -k 1 --device auto",
        "knn base.npy queries.npy -k 1 --device auto",
        "bench grid plain.idx --batches 256 --probes 1 --device auto",
        "bench grid plain.idx --batches 256 --probes 1 --device cpu --baseline auto",
        "bench select --rows 1 --device auto",
    ],
)
def test_falling_back_to_the_cpu_gives_the_reason(data: Path, line: str) -> None:
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    reason = fields(gpuann("info", env=hidden).stdout)["fallback reason"]
    assert "CUDA" in reason
    result = gpuann(*line.split(), cwd=data, env=hidden)
    assert reason in (result.stdout if line.startswith("info") else result.stderr)


def test_progress_is_drawn_only_on_a_terminal(data):
    arguments = ["build", data / "base.npy", "-o", "index", "--bits", 4]
    assert "%" not in gpuann(*arguments).stderr
    screen, terminal = pty.openpty()
    gpuann(*arguments, stderr=terminal)
    assert re.match(rb"\r\[[# ]{30}\] +\d+% \w+", os.read(screen, 4096))
    os.close(screen)
    os.close(terminal)
