"""One process serves every connection, keeps to its budget, and may die at any time."""

import os
import re
import signal
import socket
import stat

import pytest
from brute_force import Truth, check_index
from pg_support import FALLBACK_WARNING, REQUIRE_GPU, TRAINING_ROWS, Session, ordered, points
from processes import (
    family,
    frozen,
    has_ended,
    has_mapped,
    kill,
    parent,
    wait_until_waiting,
)

from bench.databases.postgres.server import wait_until

QUERY = points(1, seed=1)[0]


def test_one_process_serves_all_and_only_it_loads_the_library(db, catalogue):
    sessions = [db.another() for _ in range(4)]
    for session in sessions:
        session.nearest(QUERY, table=catalogue)
    [pid] = {session.search_process().pid for session in sessions}
    members = family(db.server.process.pid)
    assert [member for member in members if has_mapped(member, "libgpuann")] == [pid]
    assert not has_mapped(pid, "SYSV") and not has_mapped(pid, "/dev/shm/PostgreSQL")


def ask_all_at_once(db, table):
    """Queries of unlike settings reach the process together, and each gets its own rows."""
    truth = Truth(db, table)
    sessions, queries = [db.another() for _ in range(16)], truth.queries(16)
    for number, (session, query) in enumerate(zip(sessions, queries, strict=True)):
        session.run(f"SET gpuann.probes = {16 + number % 2}")
        session.nearest(query, table=table)
    with frozen(db.search_process().pid):
        answers = [
            session.meanwhile(Session.column, ordered(query, table=table))
            for session, query in zip(sessions, queries, strict=True)
        ]
        wait_until_waiting(db, *sessions)
    for query, answer in zip(queries, answers, strict=True):
        assert truth.recall(query, answer.result()) >= 0.9


def test_connections_that_ask_at_once(db, catalogue):
    ask_all_at_once(db, catalogue)


def test_the_gpu_holds_the_index_and_answers_queries_that_arrive_together(db, catalogue, gpu):
    ask_all_at_once(db, catalogue)
    state, process = db.index_state("catalogue_index"), db.search_process()
    assert state.device == process.device
    assert TRAINING_ROWS * QUERY.nbytes < state.gpu_bytes <= process.gpu_bytes
    members = family(db.server.process.pid)
    assert [member for member in members if has_mapped(member, "libcuda.so")] == [process.pid]


def count_merged(sessions, table):
    """Each session asks a stream of like queries. Gives how many of them shared a batch."""
    stream = (
        f"SELECT count(*) FROM (SELECT embedding AS query FROM {table} LIMIT 100) queries, "
        f"LATERAL (SELECT id FROM {table} ORDER BY embedding <-> query LIMIT 10) nearest"
    )
    before = sessions[0].index_state(f"{table}_index")
    answers = [session.meanwhile(Session.value, stream) for session in sessions]
    assert {answer.result() for answer in answers} == {1000}
    after = sessions[0].index_state(f"{table}_index")
    assert after.searches >= before.searches + 100 * len(sessions)
    return after.merged_searches - before.merged_searches


def test_the_gpu_merges_the_queries_of_many_connections(db, catalogue, gpu):
    sessions = [db.another() for _ in range(16)]
    wait_until(lambda: count_merged(sessions, catalogue) > 0, "queries to share a batch")


def test_a_lone_connections_queries_are_not_merged(db, catalogue):
    assert count_merged([db], catalogue) == 0


def test_a_fall_back_to_the_cpu_is_logged_once(db, catalogue):
    kill(db.search_process().pid)
    logged = db.server.log.stat().st_size
    for session in db, db.another():
        session.nearest(QUERY, table=catalogue)
    reason = db.search_process().fallback_reason
    log = db.server.log.read_bytes()[logged:].decode()
    assert re.findall("searching on the CPU: (.*)", log) == ([reason] if reason else [])


def test_a_row_of_the_view_looks_at_no_other_index(db):
    """Were it to, the view would take time by the square of its rows. A look at an index whose
    file is missing unloads it, and nothing else does so but a sweep each second."""
    db.create_items(10)
    db.create_items(10, "other")
    file = db.server.data / db.value("SELECT pg_relation_filepath('other_index')")
    aside = file.with_suffix(".aside")

    def other_stays_loaded():
        db.nearest(QUERY, table="other")
        file.rename(aside)
        try:
            db.run("SELECT gpuann_index_status('items_index')")
        finally:
            aside.rename(file)
        return db.index_state("other_index").state == "loaded"

    assert any(other_stays_loaded() for _ in range(5))


def test_the_views_show_device_memory_and_counts(db, catalogue):
    db.create_items(TRAINING_ROWS)
    before = db.index_state()
    assert before[:5] == ("items_index", "items", TRAINING_ROWS, True, 32)
    assert (before.state, before.loaded_rows) == ("loaded", TRAINING_ROWS)
    db.add(points(7, seed=1), TRAINING_ROWS)
    for query in points(3, seed=2):
        db.nearest(query)
    state, process = db.index_state(), db.search_process()
    assert state.rows == state.loaded_rows == TRAINING_ROWS + 7
    assert state.searches == before.searches + 3
    assert state.gpu_bytes + state.host_bytes > TRAINING_ROWS * QUERY.nbytes
    assert state.host_bytes <= process.host_bytes <= process.host_budget_bytes
    assert state.device == process.device
    assert bool(process.fallback_reason) == (process.device == "cpu") == (state.gpu_bytes == 0)
    assert process.device.startswith("cuda") or not REQUIRE_GPU


def test_views_plans_and_writes_do_not_start_it(db):
    db.create_items(100)
    db.nearest(QUERY)
    kill(db.search_process().pid)
    db.plan(ordered(QUERY))
    db.add(points(100, seed=1), 100)
    db.run("DELETE FROM items WHERE id < 10")
    db.run("VACUUM items")
    state = db.index_state()
    assert (state.rows, state.state, state.device) == (190, "unloaded", None)
    assert db.search_process() is None
    check_index(db, exact=True)


def test_the_socket_is_private(db, catalogue):
    path = db.server.data / "pg_stat_tmp/gpuann.sock"
    status = path.stat()
    assert stat.S_ISSOCK(status.st_mode)
    assert (status.st_uid, status.st_mode & 0o077) == (db.server.data.stat().st_uid, 0)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root is a second user that the tests have")
def test_another_user_who_gets_to_the_socket_is_hung_up_on(db, catalogue):
    with socket.socket(socket.AF_UNIX) as client:
        client.settimeout(60)
        client.connect(str(db.server.data / "pg_stat_tmp/gpuann.sock"))
        assert client.recv(1) == b""
    check_index(db, table=catalogue)


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_killing_it_loses_nothing_and_restarts_no_backend(db, catalogue, how):
    reader = db.another()
    reader.run(f"BEGIN; DECLARE pages CURSOR FOR {ordered(QUERY, 'ALL', catalogue)}")
    found, first = reader.column("FETCH 5 FROM pages"), db.search_process().pid
    kill(first, how=how)
    found += reader.column("FETCH ALL FROM pages")
    assert sorted(found) == list(range(TRAINING_ROWS))
    check_index(db, table=catalogue)
    assert db.search_process().pid != first


def test_killing_it_under_a_query_and_a_build(db, catalogue):
    db.create_table(points(TRAINING_ROWS))
    asker, builder, pid = db.another(), db.another(), db.search_process().pid
    with frozen(pid):
        answer = asker.meanwhile(Session.column, ordered(QUERY, table=catalogue))
        build = builder.meanwhile(Session.create_index)
        wait_until_waiting(db, asker, builder)
        kill(pid)
    assert Truth(db, catalogue).recall(QUERY, answer.result()) >= 0.9
    build.result()
    assert db.index_state().trained
    check_index(db)


def test_one_that_hangs_is_killed_and_the_waiting_query_is_answered(db, catalogue, configure):
    configure(devices="cpu", heartbeat_timeout="2s")
    db.nearest(QUERY, table=catalogue)
    first = db.search_process().pid
    with frozen(first):
        found = db.nearest(QUERY, table=catalogue)
        assert has_ended(first)
    assert Truth(db, catalogue).recall(QUERY, found) >= 0.9
    assert "stopped responding" in db.server.log.read_text()


def test_the_signal_of_an_immediate_shutdown_dumps_no_core(db, catalogue):
    """The postmaster sends it to the supervisor's whole process group."""
    first = db.search_process().pid
    os.kill(first, signal.SIGQUIT)
    db.nearest(QUERY, table=catalogue)
    assert db.search_process().pid == first


def test_ending_the_supervisor_ends_it_and_the_next_query_starts_both(db, catalogue):
    first = db.search_process().pid
    kill(parent(first), how=signal.SIGTERM)
    assert has_ended(first)
    check_index(db, table=catalogue)
    assert db.search_process().pid != first


def test_the_cpu_can_be_chosen(db, catalogue, configure):
    configure(devices="cpu", threads=1)
    check_index(db, table=catalogue)
    process = db.search_process()
    assert (process.device, process.gpu_bytes) == ("cpu", 0)
    assert not process.fallback_reason
    assert count_merged([db.another() for _ in range(8)], catalogue) == 0


def test_without_it_the_pages_answer_exactly_with_a_warning(db, catalogue, configure):
    configure(devices="cuda:99")
    check_index(db, exact=True, queries=3, table=catalogue)
    warnings = db.take_warnings()
    assert FALLBACK_WARNING in warnings and "CUDA" in warnings.upper()


def answers_with_no_warning(db, table):
    db.nearest(QUERY, table=table)
    return not db.take_warnings()


def test_a_missing_library_is_named_and_is_used_once_it_is_put_back(db, catalogue):
    [library] = db.server.installation.libraries.glob("libgpuann.so.*")
    content = library.read_bytes()
    kill(db.search_process().pid)
    library.unlink()
    try:
        check_index(db, exact=True, queries=1, table=catalogue)
    finally:
        library.write_bytes(content)
    assert "libgpuann" in db.take_warnings()

    wait_until(lambda: answers_with_no_warning(db, catalogue), "the search process to recover")
    check_index(db, table=catalogue)
    assert db.index_state("catalogue_index").state == "loaded"
