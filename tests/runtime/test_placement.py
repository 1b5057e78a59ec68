import jax
import pytest

from ifactor_jax.runtime import placement
from ifactor_jax.settings.presets import preset


@pytest.mark.parametrize(
    ("flags", "version", "expected"),
    [
        ("avx2 avx512_bf16", (0, 12, 1), "bfloat16"),
        ("avx2 avx512_bf16", (0, 10, 2), "float32"),
        ("avx2 avx512f", (0, 12, 1), "float32"),
    ],
)
def test_a_cpu_gets_bfloat16_only_from_both_chip_and_jax(flags, version, expected, monkeypatch):
    monkeypatch.setattr(placement, "on_cpu", lambda: True)
    monkeypatch.setattr(placement, "_cpu_info", lambda field: flags)
    monkeypatch.setattr(jax, "__version_info__", version)
    assert placement.choose_precision("auto") == expected


@pytest.mark.parametrize(("most", "expected"), [(1, 1), (30, 25), (100, 100), (500, 100)])
def test_the_scan_divides_a_round(most, expected):
    assert placement.choose_scan_length(preset("paper", {"train.scan_length": most})) == expected
