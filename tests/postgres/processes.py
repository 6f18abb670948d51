"""The processes of the tests' own servers, seen through /proc."""

import contextlib
import os
import signal
from pathlib import Path

from bench.databases.postgres.server import wait_until

_STATE, _PARENT, _USER_TICKS, _SYSTEM_TICKS = 0, 1, 11, 12


def _status(pid):
    """The fields after the program's name, or None if there is no such process."""
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


def _thread_states(pid):
    with contextlib.suppress(OSError):
        statuses = [_status(f"{pid}/task/{name}") for name in os.listdir(f"/proc/{pid}/task")]
        return {status[_STATE] for status in statuses if status}
    return set()


def has_ended(pid):
    return _thread_states(pid) <= {"Z"}


def is_idle(pid):
    return _thread_states(pid) == {"S"}


def processor_seconds(pid):
    status = _status(pid)
    return (int(status[_USER_TICKS]) + int(status[_SYSTEM_TICKS])) / os.sysconf("SC_CLK_TCK")


def parent(pid):
    return int(_status(pid)[_PARENT])


def family(pid):
    """A process, then its descendants."""
    statuses = {int(name): _status(name) for name in os.listdir("/proc") if name.isdigit()}
    members = [pid]
    for member in members:
        members += [
            pid for pid, status in statuses.items() if status and int(status[_PARENT]) == member
        ]
    return members


def has_mapped(pid, library):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return library in Path(f"/proc/{pid}/maps").read_text()


def searchers(server):
    """One that could not load the library, or get its device, is in no view."""
    return [pid for pid in family(server.process.pid) if has_mapped(pid, "gpuann_searcher")]


def wait_until_ended(pids):
    wait_until(lambda: all(map(has_ended, pids)), f"{pids} to end")


def kill(*pids, how=signal.SIGKILL):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, how)
    wait_until_ended(pids)


def freeze(pid):
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: _thread_states(pid) == {"T"}, f"{pid} to stop")


def thaw(pid):
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGCONT)


@contextlib.contextmanager
def frozen(pid):
    """Holds a process still, so that whoever needs it can be caught waiting."""
    try:
        freeze(pid)
        yield
    finally:
        thaw(pid)


def wait_until_waiting(db, *sessions):
    """Until each session's statement waits for the search process."""
    db.wait_for(
        "SELECT count(*) = %s FROM pg_stat_activity "
        "WHERE pid = ANY(%s) AND state = 'active' AND wait_event_type = 'Extension'",
        len(sessions),
        [session.pid for session in sessions],
    )


def kill_server(server):
    with frozen(server.process.pid):
        kill(*family(server.process.pid))
    server.process.wait()


def catch_up(primary, standby):
    primary.run("SELECT pg_logical_emit_message(true, 'flush', '')")  # its commit flushes
    position = primary.value("SELECT pg_current_wal_flush_lsn()")
    standby.wait_for("SELECT pg_last_wal_replay_lsn() >= %s", position)
