"""Embeds text, searches it, finds near-duplicates and draws a map.

    pip install sentence-transformers umap-learn matplotlib
    python examples/text_map.py "compress a file" [--texts FILE] [--map map.png]

FILE has one text a line. Without it, the texts are the summaries of Python's standard library.
"""

import argparse
import ast
import sysconfig
from pathlib import Path

import gpuann
import matplotlib.pyplot as plt
import numpy as np
import umap
from gpuann.sklearn import NearestNeighbors
from sentence_transformers import SentenceTransformer

TOPICS = 12


def library_summaries() -> list[str]:
    summaries = []
    for path in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and (
                doc := ast.get_docstring(node)
            ):
                summaries.append(" ".join(doc.split("\n\n")[0].split()))
    return [summary for summary in summaries if 5 <= len(summary.split()) <= 25]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("question")
    parser.add_argument("--texts", type=Path)
    parser.add_argument("--map", default="map.png")
    parser.add_argument("--model", default="sentence-transformers/all-MiniLM-L6-v2")
    flags = parser.parse_args()
    lines = flags.texts.read_text("utf-8-sig").splitlines() if flags.texts else library_summaries()
    texts = list(dict.fromkeys(line for line in lines if line.strip()))
    if len(texts) < 2 * TOPICS:
        parser.error(f"a map needs {2 * TOPICS} different texts, and there are {len(texts)}")

    # With a GPU, the vectors never leave it.
    model = SentenceTransformer(flags.model)
    vectors = model.encode(texts, convert_to_tensor=True, show_progress_bar=True)
    index = gpuann.build(vectors, metric="cosine")

    print(f"Of {len(texts)} texts, the nearest to {flags.question!r}:")
    distances, ids = index.search(model.encode(flags.question), k=5)
    for distance, row in zip(distances[0], ids[0], strict=True):
        print(f"  {distance:.3f}  {texts[row]}")

    distances, ids = (each[:, 0].tolist() for each in gpuann.knn_graph(vectors, 1, metric="cosine"))
    pairs = {(min(a, b), max(a, b)): distances[a] for a, b in enumerate(ids) if distances[a] < 0.03}
    print(f"{len(pairs)} pairs of near-duplicates, such as:")
    for a, b in sorted(pairs, key=pairs.__getitem__)[:5]:
        print(f"  {pairs[a, b]:.3f}  {texts[a]}\n         {texts[b]}")

    centroids, topics = gpuann.kmeans(vectors, TOPICS, metric="cosine")
    rows = vectors.cpu().numpy()
    distances, ids = NearestNeighbors(n_neighbors=15, metric="cosine").fit(rows).kneighbors(rows)
    points = np.asarray(
        umap.UMAP(metric="cosine", precomputed_knn=(ids, distances)).fit_transform(rows)
    )
    plt.figure(figsize=(12, 9))
    plt.scatter(*points.T, c=topics.tolist(), s=6, cmap="tab20")
    for row in index.search(centroids, k=1).ids[:, 0].tolist():
        plt.annotate(texts[row][:40], points[row], fontsize=8, ha="center", parse_math=False)
    plt.axis("off")
    plt.savefig(flags.map, dpi=120, bbox_inches="tight")
    print(f"Wrote {flags.map}")


if __name__ == "__main__":
    main()
