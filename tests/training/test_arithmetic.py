"""Choosing the precision. The timings are made up."""

import jax
import pytest

from ifactor_jax.config import preset
from ifactor_jax.devices import arithmetic, machine, placement
from ifactor_jax.storage import RunFolder, write_config


@pytest.fixture
def timed(tmp_path, monkeypatch):
    """The list of what has been timed, on a CPU with bfloat16 where that is faster."""
    calls = []

    def seconds(images):
        calls.append(images)
        return [3, 2]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(arithmetic, "seconds", seconds)
    monkeypatch.setattr(machine, "has_bfloat16", lambda: True)
    monkeypatch.setattr(jax, "__version_info__", (0, 12, 1))
    return calls


def test_the_faster_is_chosen_and_each_kind_of_network_is_timed_once(timed):
    for name in ("paper", "small", "large", "medium"):
        assert arithmetic.choose(preset(name)) == "bfloat16"
    assert arithmetic.choose(preset("paper", {"train.precision": "float32"})) == "float32"
    assert timed == ["conv", "patch"]


def test_a_machine_that_gets_busy_while_it_is_timed_favours_no_candidate(monkeypatch):
    load = iter([1] * 4 + [3] * 100)
    cost = {"float32": 5, "bfloat16": 4}
    monkeypatch.setattr(arithmetic, "_timer", lambda _, x: lambda: cost[x] * next(load))
    assert arithmetic.seconds("patch") == [5, 4]


def test_a_damaged_or_unwritable_cache_only_costs_the_timing(timed, tmp_path, monkeypatch):
    arithmetic.choose(preset("small"))
    for file in tmp_path.rglob("*.json"):
        file.write_text("[")
    assert arithmetic.choose(preset("small")) == "bfloat16"
    monkeypatch.setenv("XDG_CACHE_HOME", str(file))
    assert arithmetic.choose(preset("small")) == "bfloat16"
    assert len(timed) == 3


@pytest.mark.parametrize(("in_chip", "version"), [(False, (0, 12, 1)), (True, (0, 10, 2))])
def test_bfloat16_needs_both_chip_and_jax(in_chip, version, timed, monkeypatch):
    monkeypatch.setattr(machine, "has_bfloat16", lambda: in_chip)
    monkeypatch.setattr(jax, "__version_info__", version)
    assert (arithmetic.choose(preset("small")), timed) == ("float32", [])


@pytest.mark.parametrize(("same_device", "expected"), [(True, "float32"), (False, "bfloat16")])
def test_a_run_keeps_its_choice_on_the_same_device(same_device, expected, timed, tmp_path):
    config, folder = preset("paper"), RunFolder(tmp_path)
    device = machine.describe_device() if same_device else "another"
    write_config(folder.config, config, device, {"precision": "float32"})
    assert placement.place(config, folder=folder).precision == expected


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="older versions may lack the option")
def test_the_locked_jax_accepts_the_cpus_compiler_option():
    for precision in ("float32", "bfloat16"):
        doubled = jax.jit(lambda x: 2 * x, compiler_options=arithmetic.cpu_options(precision))
        assert doubled(3.0) == 6
    assert "ynn" in str(arithmetic.cpu_options("float32"))
    assert "ynn" not in str(arithmetic.cpu_options("bfloat16"))
