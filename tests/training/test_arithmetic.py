"""Choosing the precision and the convolutions. The timings are made up."""

import jax
import numpy as np
import pytest

from ifactor_jax.config import preset
from ifactor_jax.devices import arithmetic, machine, placement
from ifactor_jax.devices.arithmetic import Arithmetic
from ifactor_jax.storage import RunFolder, write_config


@pytest.fixture
def timed(tmp_path, monkeypatch):
    """The list of what has been timed, on a CPU with bfloat16 where native bfloat16 is fastest."""
    calls = []

    def seconds(images, candidates):
        calls.extend(candidates)
        return [3 - (x.precision == "bfloat16") - (x.convolutions == "native") for x in candidates]

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(arithmetic, "seconds", seconds)
    monkeypatch.setattr(machine, "has_bfloat16", lambda: True)
    monkeypatch.setattr(jax, "__version_info__", (0, 12, 1))
    return calls


def test_the_fastest_is_chosen_and_each_is_timed_once(timed):
    for _ in range(2):
        assert arithmetic.choose(preset("paper")) == ("bfloat16", "native")
    assert len(timed) == len(set(timed)) == 4
    fixed = preset("paper", {"train.precision": "float32"})
    assert arithmetic.choose(fixed) == ("float32", "native")
    assert arithmetic.choose(preset("small")) == ("bfloat16", "matmul")


def test_a_machine_that_gets_busy_while_it_is_timed_favours_no_candidate(monkeypatch):
    load = iter([1] * 4 + [3] * 100)
    cost = {"float32": 5, "bfloat16": 4}
    monkeypatch.setattr(arithmetic, "_timer", lambda _, x: lambda: cost[x.precision] * next(load))
    assert arithmetic.seconds("patch", [Arithmetic(x, "matmul") for x in cost]) == [5, 4]


def test_a_damaged_or_unwritable_cache_only_costs_the_timing(timed, tmp_path, monkeypatch):
    arithmetic.choose(preset("small"))
    for file in tmp_path.rglob("*.json"):
        file.write_text("[")
    assert arithmetic.choose(preset("small")).precision == "bfloat16"
    monkeypatch.setenv("XDG_CACHE_HOME", str(file))
    assert arithmetic.choose(preset("small")).precision == "bfloat16"
    assert len(timed) == 6


@pytest.mark.parametrize(("in_chip", "version"), [(False, (0, 12, 1)), (True, (0, 10, 2))])
def test_bfloat16_needs_both_chip_and_jax(in_chip, version, timed, monkeypatch):
    monkeypatch.setattr(machine, "has_bfloat16", lambda: in_chip)
    monkeypatch.setattr(jax, "__version_info__", version)
    assert (arithmetic.choose(preset("small")).precision, timed) == ("float32", [])


@pytest.mark.parametrize(("same_device", "expected"), [(True, "float32"), (False, "bfloat16")])
def test_a_run_keeps_its_choice_on_the_same_device(same_device, expected, timed, tmp_path):
    config, folder = preset("paper"), RunFolder(tmp_path)
    device = machine.describe_device() if same_device else "another"
    write_config(folder.config, config, device, {"precision": "float32"})
    chosen = placement.place(config, folder=folder).resolved()
    assert (chosen["precision"], chosen["convolutions"] == "matmul") == (expected, same_device)


def test_both_forms_of_convolution_are_timed_on_the_same_loss():
    def value(form):
        loss, shapes = arithmetic._typical_loss("conv", Arithmetic("float32", form))
        normal = np.random.default_rng(0).normal
        params, image, features = jax.tree.map(lambda x: normal(0, 0.05, x.shape), shapes)
        inputs = (params, image[:2], features[:2])
        lowered = jax.jit(loss).lower(*inputs)
        return float(lowered.compile()(*inputs)), "stablehlo.convolution" in lowered.as_text()

    (matmul, as_convolutions), (native, natively) = map(value, ("matmul", "native"))
    assert (as_convolutions, natively) == (False, True)
    assert matmul == pytest.approx(native, rel=1e-4)


@pytest.mark.skipif(jax.__version_info__ < (0, 12), reason="older versions may lack the option")
def test_the_locked_jax_accepts_the_cpus_compiler_option():
    assert arithmetic.cpu_options("float32")
    assert not arithmetic.cpu_options("bfloat16")
