import pytest

from ifactor_jax.config import preset
from ifactor_jax.devices import machine, placement
from ifactor_jax.devices.machine import GIB
from ifactor_jax.errors import InputError


@pytest.mark.parametrize(("most", "expected"), [(1, 1), (30, 25), (100, 100), (500, 100)])
def test_the_scan_divides_a_round(most, expected):
    assert placement.scan_length(preset("paper", {"train.scan_length": most}), True) == expected


def test_a_resumed_runs_scans_also_divide_the_updates_it_has_made():
    placed = placement.place(preset("small", {"train.scan_length": 10}))
    lengths = [placed.resuming(*done).scan_length for done in ([0], [40], [42], [40, 45])]
    assert lengths == [10, 10, 2, 5]


@pytest.fixture
def accelerator(monkeypatch):
    """Two devices with 16 GiB free each, on a host with 100."""
    monkeypatch.setattr(machine, "on_cpu", lambda: False)
    monkeypatch.setattr(machine, "free_device_memory", lambda: 16 * GIB)
    monkeypatch.setattr(machine, "free_host_memory", lambda: 100 * GIB)


@pytest.mark.parametrize(
    ("gib", "devices", "seeds", "on_host"),
    [(11, 1, 1, False), (13, 1, 1, True), (23, 2, 1, False), (5, 1, 2, True)],
)
def test_a_replay_too_large_for_the_devices_goes_to_the_host(
    gib, devices, seeds, on_host, accelerator
):
    placed = placement.place(preset("large", {"train.devices": devices}), gib * GIB, seeds)
    assert (placed.replay_on_host, placed.scan_length) == (on_host, 5 if on_host else 20)
    assert placed.overlap


@pytest.mark.parametrize(
    ("settings", "gib", "seeds", "message"),
    [
        ({}, 95, 1, "the host has room for 90"),
        ({"train.replay": "device"}, 13, 1, "has room for 12"),
        ({"train.devices": 3}, 1, 1, "JAX finds 2"),
        ({"train.devices": 0, "envs": 3}, 1, 1, "envs must be a multiple of 2"),
        ({"train.devices": 2}, 1, 2, "--seeds works on one device"),
    ],
)
def test_an_impossible_placement_is_named(settings, gib, seeds, message, accelerator):
    with pytest.raises(InputError, match=message):
        placement.place(preset("large", settings), gib * GIB, seeds)
