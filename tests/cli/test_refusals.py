"""Misuse gets one line that names the cause, and loses nothing."""

import os
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from cli_support import gpuann, refusal

SEARCH = "search plain.idx queries.npy -k 3"
CASES = {
    "": "name a command",
    "bench": "bench grid or bench select",
    "serach": "serach",
    "build base.npy": "--output is required",
    "build base.npy -o x --list 4": "--list",
    "build base.npy -o x --bits 9": "--bits: '9' is not a whole number from 1 to 8",
    "build base.npy -o x --bits 3": "--bits is 3, but PQ takes 4 to 8",
    "build base.npy -o x --subquantizers 4 --components 4": "--components for scalar",
    "build base.npy -o x --lists 0": "--lists: '0'",
    "build base.npy -o x --lists 1e3": "--lists: '1e3'",
    "build base.npy -o x --metric l1": "--metric: 'l1' is not one of l2|ip|cosine",
    "build base.npy -o x --format xml": "--format: 'xml' is not one of npy|",
    "build base.npy -o x --format hdf5": "HDF5 file is damaged",
    "build base.npy -o x --column a": "--column has nothing to pick",
    "build base.npy -o x --row-ids-column a": "requires --row-ids",
    "build base.npy -o x --subquantizers 17": "17",
    "build base.npy -o x --device tpu": "tpu",
    "build base.npy -o x --row-ids short.npy": "holds 80 ids, but there are 2000 vectors",
    "build base.npy -o x --target-recall 95": "'95' is not a number above 0 and at most 1",
    "build base.npy -o x --target-recall nan": "'nan' is not a number",
    "build base.npy -o x --no-refine --target-recall 0.9": "needs --queries",
    "build base.npy -o x --no-refine --refine": "excludes",
    f"{SEARCH} --recall 0.9 --probes 2": "excludes",
    f"{SEARCH} --recall 0.9 --target-recall 0.9": "excludes",
    f"{SEARCH} --recall 1.5": "--recall: '1.5'",
    "build base.npy -o x --batch 1": "--batch requires --target-recall",
    f"{SEARCH} --target-recall 0.9": "needs --truth",
    "search missing.idx queries.npy -k 131072 --target-recall 0.9": "needs a k below 131072",
    f"{SEARCH} --target-recall 0.9 --probes 2": "excludes",
    "build missing.npy -o x": "missing.npy: No such file",
    "build 'line\nbreak.npy' -o x": "line?break.npy",
    "build . -o x": "Is a directory",
    "build base.npy -o ''": "empty",
    "build base.npy -o nowhere/x": "nowhere/x: No such file",
    "build base.npy -o .": "Is a directory",
    "build base.npy -o ./base.npy": "would overwrite base.npy",
    "build nan.npy -o plain.idx": "nan.npy: row 17",
    "knn nan.npy queries.npy -k 1": "nan.npy: row 17",
    "knn base.npy queries.npy -k 1 --ids-out queries.npy": "would overwrite queries.npy",
    "search plain.idx queries.npy": "-k is required",
    "search plain.idx queries.npy -k -1": "-k: '-1'",
    "search plain.idx queries.npy -k 99999999999": "-k: '99999999999'",
    "search plain.idx short.npy -k 1": "dimension 2, but the vectors to search have dimension 16",
    "search missing.idx queries.npy -k 1": "missing.idx",
    "search base.npy queries.npy -k 1": "base.npy",
    "search cut.idx queries.npy -k 1": "cut.idx",
    f"{SEARCH} --probes 0": "--probes: '0'",
    f"{SEARCH} --device cuda:999": "CUDA",
    f"{SEARCH} --truth queries.npy": "ids must be integers",
    f"{SEARCH} --truth short.npy": "2 neighbours for each query, and k is 3",
    f"{SEARCH} --truth one.npy": "1 row, for 40 queries",
    f"{SEARCH} --ids-out ids.fvecs": "must end in .npy, .ivecs or .ibin",
    f"{SEARCH} --ids-out x.npy --distances-out x.npy": "would overwrite x.npy",
    "info cut.idx": "cut.idx",
    "convert plain.idx x": "--to is required",
    "convert plain.idx x --to annoy": "'annoy' is not one of faiss|gpuann",
    "bench grid plain.idx --batches 1,,2": "--batches: ''",
    "bench grid plain.idx --gpus 1 --device cpu": "excludes",
    "bench select --columns 5": "k is 100, but a row has only 5 columns",
    "bench select --rows 2000000000 --columns 2000000000": "out of memory",
}


@pytest.fixture(autouse=True)
def files(data, in_scratch_folder):
    shutil.copytree(data, ".", dirs_exist_ok=True)
    Path("cut.idx").write_bytes(Path("plain.idx").read_bytes()[:-9])
    np.save("short.npy", np.zeros((40, 2), int))
    np.save("one.npy", np.arange(10))
    with_nan = np.load("base.npy")
    with_nan[17, 3] = np.nan
    np.save("nan.npy", with_nan)


def contents():
    return {name: Path(name).read_bytes() for name in os.listdir()}


@pytest.mark.parametrize("line", CASES)
def test_refusal(line):
    before = contents()
    assert CASES[line] in refusal(*shlex.split(line))
    assert contents() == before


@pytest.mark.parametrize("line", [SEARCH, "info", "--help", "bench select --rows 1"])
def test_full_standard_output(line):
    with open("/dev/full", "w") as full:
        message = refusal(*line.split(), stdout=full)
    assert "standard output: No space left" in message


def test_ids_too_large_for_the_output_format():
    np.save("ids.npy", 2**31 + np.arange(40))
    gpuann("build", "queries.npy", "-o", "plain.idx", "--row-ids", "ids.npy")
    assert "id 2147483648 does not fit" in refusal(*SEARCH.split(), "--ids-out", "ids.ivecs")
    assert not Path("ids.ivecs").exists()
