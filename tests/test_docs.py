import re
from pathlib import Path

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


def test_the_example_of_reuse_runs():
    (code,) = re.findall(r"```python\n(.*?)```", (DOCS / "architecture.md").read_text(), re.S)
    exec(code, names := {})
    assert names["policy_input"].shape == (10, 4, 112)
