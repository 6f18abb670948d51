"""SIFT descriptors of a folder of photos, computed on the CPU beside the benchmark."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

_CONTRAST_THRESHOLD = 0.005  # low enough that Debian's 15 photos give over a million descriptors


def _describe(photo: Path) -> NDArray[np.uint8]:
    import cv2  # only sift1m needs OpenCV

    grey = cv2.imread(str(photo), cv2.IMREAD_GRAYSCALE)
    if grey is None:
        raise ValueError(f"{photo} is not a picture")
    found = cv2.SIFT.create(contrastThreshold=_CONTRAST_THRESHOLD).detectAndCompute(grey, None)[1]
    # The components are whole numbers up to 255.
    return np.empty((0, 128), np.uint8) if found is None else found.astype(np.uint8)


def write_descriptors(photos: Path, output: Path) -> None:
    """Writes one .npy file, whole or not at all, at the lowest priority."""
    os.nice(19)
    files = sorted(photos.glob("*.jpg"))
    if not files:
        raise SystemExit(f"no .jpg in {photos}: install lomiri-wallpapers-16.04, or pass --photos")
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        descriptors = np.concatenate(list(pool.map(_describe, files)))
    partial = output.with_suffix(".partial.npy")
    np.save(partial, descriptors)
    partial.replace(output)
