"""With no option and no setting, recall@10 is 0.95, under a filter too."""

import numpy as np
import pytest
from brute_force import Truth, mean_recall
from pg_support import points

from bench.databases.data_sets import FASHION_FOLDER, fashion_images

# The last keeps rows that lie together, and far from most queries.
FILTERS = ["true", "shop < 50", "shop < 10", "shop = 7", "(embedding::real[])[{axis}] > {cut}"]


def check_default_recall(db, base, queries, operator):
    db.create_table(base)
    db.create_index(operator, options="")
    assert db.index_state().trained
    axis = base.var(0).argmax()
    cut = sorted(base[:, axis])[-len(base) // 10]
    for template in FILTERS:
        scope = {"operator": operator, "where": template.format(axis=axis + 1, cut=cut)}
        assert mean_recall(db, Truth(db, **scope), queries, **scope) >= 0.95, scope


@pytest.mark.parametrize("operator", ["<#>", "<=>"])
def test_clusters(db, operator):
    check_default_recall(db, points(12_000, 32), points(40, 32, seed=1), operator)


def test_vectors_with_no_structure(db):
    vectors = np.random.default_rng(1).random((12_040, 32), np.float32)
    check_default_recall(db, vectors[40:], vectors[:40], "<->")


@pytest.mark.skipif(not FASHION_FOLDER.is_dir(), reason=f"there is no {FASHION_FOLDER}")
def test_fashion_mnist_at_half_the_resolution(db):
    def images(part, count):
        return (
            fashion_images(FASHION_FOLDER, part, count)
            .reshape(-1, 14, 2, 14, 2)
            .mean((2, 4))
            .reshape(count, -1)
        )

    check_default_recall(db, images("train", 12_000), images("t10k", 40), "<->")
