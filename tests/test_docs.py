import importlib
import re
from pathlib import Path

import pytest

from ifactor_jax.settings.fields import show, walk
from ifactor_jax.settings.presets import preset

DOCS = Path(__file__).parents[1] / "docs"


def test_the_settings_page_has_every_presets_values():
    rows = re.findall(
        r"^\| `([\w.]+)`[ *]*\|(.*)\|(.*)\|(.*)\|.*\|$", (DOCS / "settings.md").read_text(), re.M
    )
    documented = {name: "" for name, *_ in rows}
    for column, name in enumerate(("small", "large", "paper"), 1):
        documented = {row[0]: row[column].strip() or documented[row[0]] for row in rows}
        expected = {x.name: show(x.value) for x in walk(preset(name))}
        assert documented | {"preset": name, "suite": "dmc"} == expected


@pytest.mark.parametrize("module", ["", ".nets", ".objectives", ".analysis", ".groups"])
def test_the_api_page_lists_exactly_what_is_exported(module):
    name = f"ifactor_jax{module}"
    (row,) = re.findall(rf"^\| `{name}` \|(.*)", (DOCS / "api.md").read_text(), re.M)
    assert set(re.findall(r"`(\w+)`", row)) == set(importlib.import_module(name).__all__)


def test_the_example_of_reuse_runs():
    code, *_ = re.findall(r"```python\n(.*?)```", (DOCS / "api.md").read_text(), re.S)
    exec(code, names := {})
    assert names["policy_input"].shape == (10, 4, 112)
