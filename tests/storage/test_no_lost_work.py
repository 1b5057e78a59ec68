"""Failing output, a dead lock and a broken cache cost no checkpoint."""

import errno
import fcntl
import io
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
import pytest
from run_checks import OFTEN, logged, newest
from toys import SPEC, Dot, counting_config

from ifactor_jax.config import preset
from ifactor_jax.devices import arithmetic, compilation_cache
from ifactor_jax.errors import InputError, RunError
from ifactor_jax.launch.online import train
from ifactor_jax.storage import RunFolder, lock, logs, replay_files

pytestmark = pytest.mark.usefixtures("counting_agent", "no_workers")


def failing(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_run_ends_well_with_no_console_no_board_and_no_report(tmp_path, monkeypatch):
    broken = io.StringIO()
    broken.write = broken.flush = failing(errno.EPIPE)
    monkeypatch.setattr(sys, "stdout", broken)
    monkeypatch.setattr(sys, "stderr", broken)
    monkeypatch.setattr(logs.EventsWriter, "flush", failing(errno.EDQUOT))
    monkeypatch.setattr("counting_agent.CountingAgent.report", lambda *_: 1 / 0)
    train(Dot, counting_config(**OFTEN), folder := RunFolder(tmp_path))
    assert newest(folder).progress.env_steps == logged(folder, "eval/return")[-1][0] == 400


def test_a_callback_that_exits_loses_nothing(tmp_path):
    def stop(row):
        if row["env_steps"] > 50:
            sys.exit()

    with pytest.raises(SystemExit):
        train(Dot, counting_config(), folder := RunFolder(tmp_path), [stop])
    assert newest(folder).progress.env_steps > 50


def test_a_line_that_does_not_fit_on_the_disk_leaves_no_part_behind(tmp_path, capsys):
    class Filling(io.FileIO):
        def write(self, line):
            return super().write(line[:9] if b"full" in line else line)

    folder = RunFolder(tmp_path)
    log = logs.Logs(folder, 0, 0)
    log._lines = Filling(folder.metrics, "ab")
    for steps, name in enumerate(("a", "full", "b")):
        log.scalars(steps, {name: 1.0})
    assert log.flush() == folder.metrics.stat().st_size
    assert folder.logged() == [{"env_steps": 0, "a": 1}, {"env_steps": 2, "b": 1}]
    assert "The logs will have gaps" in capsys.readouterr().err


def test_a_replay_file_counts_only_once_it_has_been_read_back(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda file: os.pwrite(file, b"bad sector", 400))
    with pytest.raises(RunError, match="cannot be read back"):
        replay_files.write_chunk(tmp_path, [0, 3], SPEC.zeros(2, 3))


def test_without_flock_a_living_run_keeps_its_folder_and_a_dead_one_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", failing(errno.ENOLCK))
    monkeypatch.setattr(lock, "_LEASE_SECONDS", 1.0)
    alive = tmp_path / ".alive"
    with lock.claim(tmp_path), ThreadPoolExecutor() as another:
        with pytest.raises(InputError, match="Another process"):
            another.submit(lock.claim(tmp_path).__enter__).result()
        last = alive.read_text().replace(socket.gethostname(), "another-node")
    alive.write_text(last)
    with lock.claim(tmp_path):
        assert "another-node" not in alive.read_text()
    assert not alive.exists()


def test_a_cached_program_that_was_cut_short_is_removed_and_a_whole_one_is_not(tmp_path):
    whole = jax._src.compilation_cache.compress_executable(np.arange(999).tobytes())
    for turn in range(2):
        for name, contents in (("whole", whole), ("cut", whole[:-9]), ("empty", b"")):
            (tmp_path / f"{name}{turn}-cache").write_bytes(contents)
        compilation_cache.remove_broken_entries(tmp_path)
    assert sorted(x.name for x in tmp_path.glob("*-cache")) == ["whole0-cache", "whole1-cache"]


def test_timings_that_cannot_be_kept_stop_no_run(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
    monkeypatch.setattr(arithmetic, "seconds", lambda _: [1, 2])
    assert arithmetic.choose(preset("paper")) == "float32"
