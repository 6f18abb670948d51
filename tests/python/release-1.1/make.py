"""How release 1.1 wrote this folder's pickles. Do not run it with a later release."""

import pickle
from pathlib import Path

import gpuann
from program import IDS, QUERIES, TENANT, YEAR, built, fitted

index = built()
things = (
    index,
    gpuann.Context("cpu", threads=3, host_budget_bytes=1 << 30),
    gpuann.Filter(deny=IDS[:9]),
    TENANT.is_in([0, 2]) & (YEAR > [0, 99, 199]),
    index.encode(QUERIES),
)
Path(__file__).with_name("index.pickle").write_bytes(pickle.dumps(things))
Path(__file__).with_name("estimators.pickle").write_bytes(pickle.dumps(fitted()))
