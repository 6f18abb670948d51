"""Vectors, queries and true neighbours in host memory. Fashion-MNIST needs only NumPy."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

NEIGHBOURS = 10
FASHION_FOLDER = Path("/usr/share/datasets/fashion-mnist")

_IDX_HEADER_BYTES = 16
_LABELS_HEADER_BYTES = 8
_IMAGE_PIXELS = 28 * 28
_BLOCK_QUERIES = 256

Vectors = NDArray[np.float32]
RowNumbers = NDArray[np.int64]


@dataclass
class DataSet:
    name: str
    base: Vectors
    queries: Vectors
    truth: RowNumbers  # queries x NEIGHBOURS, in any order


def nearest_rows(base: Vectors, queries: Vectors) -> RowNumbers:
    """By L2, in double precision."""
    rows = base.astype(np.float64)
    norms = np.square(rows).sum(1)
    blocks = np.split(queries, range(_BLOCK_QUERIES, len(queries), _BLOCK_QUERIES))
    orders = (np.argpartition(norms - 2 * block @ rows.T, NEIGHBOURS) for block in blocks)
    return np.concatenate([order[:, :NEIGHBOURS].copy() for order in orders])


def recall(found: RowNumbers, truth: RowNumbers) -> float:
    """The share of `truth` that is in the same row of `found`."""
    return float((truth[:, :, None] == found[:, None, :]).any(2).mean())


def fashion_images(folder: Path, part: str, rows: int) -> Vectors:
    """The first images of `part`, which is "train" or "t10k"."""
    with gzip.open(folder / f"{part}-images-idx3-ubyte.gz") as file:
        content = file.read(_IDX_HEADER_BYTES + rows * _IMAGE_PIXELS)
    pixels = np.frombuffer(content, np.uint8, offset=_IDX_HEADER_BYTES)
    return pixels.reshape(-1, _IMAGE_PIXELS).astype(np.float32)


def fashion_labels(folder: Path, part: str, rows: int) -> RowNumbers:
    """The classes of those images, from 0 to 9."""
    with gzip.open(folder / f"{part}-labels-idx1-ubyte.gz") as file:
        content = file.read(_LABELS_HEADER_BYTES + rows)
    return np.frombuffer(content, np.uint8, offset=_LABELS_HEADER_BYTES).astype(np.int64)


def fashion(folder: Path, rows: int, queries: int) -> DataSet:
    base, tests = fashion_images(folder, "train", rows), fashion_images(folder, "t10k", queries)
    return DataSet("fashion", base, tests, nearest_rows(base, tests))
