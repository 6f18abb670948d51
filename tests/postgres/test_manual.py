"""The manual is true to the plugin."""

import contextlib
import re
from pathlib import Path

PAGES = "postgres.md", "postgres-reference.md", "postgres-shards.md"
MANUAL = "".join((Path(__file__).parents[2] / "docs" / page).read_text() for page in PAGES)


def test_the_manuals_statements_run_in_a_new_database(db):
    """Making a foreign table connects to no server. test_shards.py has real shards."""
    first, filtered, batch, shard, sharded = re.findall(r"```sql\n(.*?)```", MANUAL, re.DOTALL)
    *set_up, query = first.strip().splitlines()
    db.run("CREATE DATABASE manual")
    with contextlib.closing(db.another(database="manual")) as reader:
        with reader.connection.transaction(force_rollback=True):
            reader.run("\n".join(set_up))
            assert reader.column(query) == [1, 2]
            reader.run(filtered)
            plain, with_filters = batch.split(";")[:2]
            hits = [(hit[0], hit[2]) for hit in reader.rows(plain)]
            assert hits == [(1, 1), (1, 2), (2, 2), (2, 1)]
            assert reader.rows(with_filters) == [(1, 3.0, 1)]
        reader.run(shard + sharded)
        assert reader.index_state("part_embedding_idx").rows == 0
    db.run("DROP DATABASE manual")
    db.run("DROP USER app")


def test_the_manual_names_every_setting_and_column(db, catalogue):
    settings = db.column("SELECT name FROM pg_settings WHERE name LIKE 'gpuann.%'")
    columns = db.index_state("catalogue_index")._fields + db.search_process()._fields
    assert settings
    assert [name for name in (*settings, *columns) if f"`{name}`" not in MANUAL] == []
