"""The plugin as a file, the stock shell, and the choice of device."""

import _sqlite3
import ctypes
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sqlite_support import (
    PLUGIN,
    ROOT,
    assert_holds,
    column,
    connect,
    info,
    insert,
    points,
    refusal,
    start_python,
    value,
)

SMALL_TABLE = """
    CREATE VIRTUAL TABLE docs USING gpuann(embedding float[2], bits=4);
    INSERT INTO docs(embedding) SELECT json_array(value, 0) FROM generate_series(1, 99);
    INSERT INTO docs(command) VALUES ('train');
"""
NEAR_40 = "SELECT rowid FROM docs WHERE embedding MATCH '[40.1, 0]' AND k = 2;"

needs_shell = pytest.mark.skipif(not shutil.which("sqlite3"), reason="there is no sqlite3 shell")


def shell(script, *arguments, plugin=PLUGIN):
    command = ["sqlite3", "-cmd", f".load '{plugin}'", *arguments]
    return subprocess.run(command, input=script, text=True, capture_output=True, timeout=120)


def test_it_uses_the_gpu(db, rows):
    if value(db, "SELECT gpuann_device()") == "cpu":
        reason = refusal(db, "SELECT gpuann_set_device('cuda')")
        assert os.environ.get("GPUANN_REQUIRE_GPU") != "1", reason
        pytest.skip(reason)
    assert info(db)["device"] == "cuda:0"
    assert info(db)["gpu_bytes"] > 0
    assert_holds(db, rows)


def test_it_says_why_it_fell_back_to_the_cpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    code = """db = connect(); create(db); print(json.dumps(info(db)))
print(refusal(db, "SELECT gpuann_set_device('cuda')"))
db.execute("SELECT gpuann_set_device('cpu')"); print(json.dumps(info(db)))"""
    output, _ = start_python(code, stdout=subprocess.PIPE, text=True).communicate()
    fallen, cause, chosen = output.splitlines()
    assert json.loads(fallen)["device"] == "cpu"
    assert "" != json.loads(fallen)["fallback_reason"] in cause
    assert "fallback_reason" not in json.loads(chosen)


def test_a_recent_sqlite():
    """It plans otherwise, has JSONB and checks virtual tables. A process can have only one."""
    pytest.importorskip("pysqlite3")
    code = """import sys, pysqlite3, pytest
sys.modules["sqlite3"] = pysqlite3
sys.exit(pytest.main(sys.argv[1:]))"""
    topics = "blobs columns cost damage kept kept_format_2 oracle order queries".split()
    files = [Path(__file__).with_name(f"test_sqlite_{topic}.py") for topic in topics]
    assert subprocess.call([sys.executable, "-c", code, "-q", *files], cwd=ROOT) == 0


def test_each_connection_chooses_its_device(db, path, rows):
    other = connect(path)
    assert value(other, "SELECT gpuann_set_device('cpu:reference', 1)") == "cpu:reference"
    assert "is not one of auto, cpu" in refusal(other, "SELECT gpuann_set_device('tpu')")
    assert "threads is -1" in refusal(other, "SELECT gpuann_set_device('cpu', -1)")
    assert info(other)["device"] == "cpu:reference" != info(db)["device"]
    extra = {400: points(1, seed=2)[0]}
    insert(other, extra)
    assert_holds(db, rows | extra)
    assert_holds(other, rows | extra)
    assert value(other, "SELECT gpuann_set_device('auto')") == info(db)["device"]
    assert_holds(other, rows | extra)


def test_an_untrusted_schema_may_use_a_table_but_not_choose_the_device(db, rows):
    db.executescript("""
        PRAGMA trusted_schema=off;
        CREATE VIEW early AS SELECT gpuann_to_json(embedding) FROM docs WHERE rowid <= 3;
        CREATE VIEW sly AS SELECT gpuann_set_device('cpu:reference')""")
    assert len(column(db, "SELECT * FROM early")) == 3
    assert "unsafe use of gpuann_set_device" in refusal(db, "SELECT * FROM sly")


def test_it_exports_its_entry_point_and_needs_only_glibc():
    def lines(*command):
        return subprocess.check_output([*command, PLUGIN], text=True).splitlines()

    exports = [line.split()[-1] for line in lines("nm", "--dynamic", "--defined-only")]
    assert exports == ["sqlite3_gpuannsqlite_init"]
    needed = [line.split()[-1] for line in lines("objdump", "-p") if "NEEDED" in line]
    assert all(
        name.startswith(("libc.", "libm.", "libdl.", "libpthread.", "ld-")) for name in needed
    )


def test_a_host_in_c_can_list_every_statement_and_close():
    host = ctypes.CDLL(_sqlite3.__file__)
    host.sqlite3_next_stmt.restype = ctypes.c_void_p
    host.sqlite3_expanded_sql.restype = ctypes.c_char_p
    db = ctypes.c_void_p()
    host.sqlite3_open(b":memory:", ctypes.byref(db))
    host.sqlite3_enable_load_extension(db, 1)
    assert host.sqlite3_load_extension(db, bytes(PLUGIN), None, None) == 0
    script = f"""CREATE VIRTUAL TABLE docs USING gpuann(embedding float[2]);
                 BEGIN; INSERT INTO docs VALUES (1, '[1, 2]'); {NEAR_40}"""
    assert host.sqlite3_exec(db, script.encode(), None, None, None) == 0

    statement, texts = None, []
    while address := host.sqlite3_next_stmt(db, statement):
        statement = ctypes.c_void_p(address)
        texts.append(host.sqlite3_expanded_sql(statement))
    assert any(text.endswith(b'"docs_vectors" VALUES (NULL, NULL)') for text in texts)
    assert host.sqlite3_close(db) == 0  # which refuses while any statement is left


@needs_shell
def test_loading_it_again_keeps_the_connections_device():
    script = f"""{SMALL_TABLE}
.load '{PLUGIN}'
        SELECT gpuann_set_device('cpu:reference'); SELECT gpuann_info('docs') ->> 'device';"""
    assert shell(script).stdout.split() == ["cpu:reference"] * 2


@needs_shell
def test_the_example():
    result = shell((ROOT / "examples/sqlite.sql").read_text(), plugin=PLUGIN.with_suffix(""))
    assert result.stderr == ""
    *answers, device = result.stdout.splitlines()
    assert answers == ["Sourdough|0.0", "Focaccia|0.024", "Yeast genetics|0.318", "0|2", "1|4"]
    assert device == value(connect(), "SELECT gpuann_device()")


@needs_shell
def test_the_manual():
    pages = "".join(
        (ROOT / f"docs/{page}.md").read_text() for page in ("sqlite", "sqlite-reference")
    )
    snippets = re.findall(r"```sql\n(.*?)```", pages, re.DOTALL)
    result = shell("".join(snippets))
    assert result.stderr == ""
    firsts = [line.split("|")[0] for line in result.stdout.splitlines()]
    of_guide = ["Tides", "Embers", "Embers", "Embers", "0", "1"]
    assert firsts == [*of_guide, "Embers", "0", "1", "cpu", "[0.9,0.2,0]"]


@needs_shell
def test_defensive_mode_guards_the_shadow_tables():
    script = f"""{SMALL_TABLE}
        BEGIN; INSERT INTO docs(embedding) SELECT '[0, 1]' FROM generate_series(1, 300); COMMIT;
        DELETE FROM docs_vectors;
        SELECT count(*) FROM docs_codes; VACUUM; {NEAR_40}
        ALTER TABLE docs RENAME TO other; DROP TABLE other; SELECT count(*) FROM sqlite_schema;"""
    result = shell(script, "-cmd", ".dbconfig defensive on")
    assert result.stdout.split() == ["defensive", "on", "399", "40", "41", "0"]
    assert "docs_vectors may not be modified" in result.stderr


@needs_shell
def test_a_dump_restores(path):
    dump = shell(f"{SMALL_TABLE}\n.dump").stdout
    assert shell(dump, "-cmd", ".dbconfig defensive off", path).stderr == ""
    assert shell(NEAR_40, path).stdout.split() == ["40", "41"]


@needs_shell
def test_it_finds_the_library_through_a_link_and_says_if_that_is_broken(tmp_path):
    linked = tmp_path / PLUGIN.name
    linked.symlink_to(PLUGIN)
    assert shell(SMALL_TABLE + NEAR_40, plugin=linked).stdout.split() == ["40", "41"]
    linked.unlink()
    shutil.copy(PLUGIN, linked)
    (tmp_path / "libgpuann.so.1").write_text("not a library")
    assert "cannot load libgpuann.so.1" in shell("", plugin=linked).stderr
    shutil.copy(PLUGIN, tmp_path / "libgpuann.so.1")
    assert "is not the gpuann library" in shell("", plugin=linked).stderr
