"""The snippets of the page on moving from hnsw run, and their searches use the index."""

import contextlib
import re
import textwrap
from pathlib import Path

import pytest
from pg_support import DIMENSIONS, ordered, points
from sqlalchemy import URL

PAGE = (Path(__file__).parents[2] / "docs/postgres-from-hnsw.md").read_text()
TEXTS = [f"passage {number}" for number in range(50)]


def snippets(language):
    return [
        textwrap.dedent(each) for each in re.findall(f"```{language}\n(.*?) *```", PAGE, re.DOTALL)
    ]


def test_the_steps(db):
    db.create_table(points(500), "documents")
    db.create_table(points(5, seed=1), "past_queries")
    db.run("""
        ALTER TABLE documents RENAME shop TO tenant_id;
        CREATE INDEX documents_hnsw ON documents USING hnsw (embedding vector_cosine_ops)
    """)
    build, measure, drop = snippets("sql")
    for statement in build.split(";")[:-1]:
        db.run(statement)
    assert "documents_gpuann" in db.plan(ordered(points(1)[0], table="documents", operator="<=>"))
    assert db.value(measure) == 1
    db.run(drop)


@pytest.fixture
def app(db):
    """A database of its own, whose sessions prefer the index however small the table."""
    db.run("CREATE DATABASE app")
    db.run("ALTER DATABASE app SET enable_seqscan = off")
    with contextlib.closing(db.another(database="app")) as session:
        session.run("CREATE EXTENSION gpuann CASCADE")
        yield session
    db.run("DROP DATABASE app WITH (FORCE)")


def run_snippet(app, number, **names):
    """Gives its store."""
    place = {"host": str(app.server.installation.folder)}
    url = URL.create("postgresql+psycopg", "postgres", database="app", query=place)
    names |= {"url": url.render_as_string(), "size": DIMENSIONS, "__name__": __name__}
    exec(snippets("python")[number], names)
    return names["store"]


@pytest.mark.parametrize("number", [0, 1], ids=["PGVectorStore", "PGVector"])
def test_langchain(app, number):
    from langchain_core.embeddings import DeterministicFakeEmbedding

    store = run_snippet(app, number, embeddings=DeterministicFakeEmbedding(size=DIMENSIONS))
    store.add_texts(TEXTS)
    assert store.similarity_search(TEXTS[7], k=3)[0].page_content == TEXTS[7]
    assert app.value("SELECT searches FROM gpuann_indexes") == 1


def test_llama_index(app):
    from llama_index.core.schema import TextNode
    from llama_index.core.vector_stores import VectorStoreQuery

    vectors = points(len(TEXTS)).tolist()
    nodes = [TextNode(text=text, embedding=each) for text, each in zip(TEXTS, vectors, strict=True)]
    found = run_snippet(app, 2, nodes=nodes).query(VectorStoreQuery(vectors[7], similarity_top_k=3))
    assert found.nodes[0].text == TEXTS[7]
    assert app.value("SELECT searches FROM gpuann_indexes") == 1
