"""Rewrites the table at the end of settings.md from the settings: python docs/settings_table.py"""

from pathlib import Path

from ifactor_jax import registry
from ifactor_jax.config import Setting, preset, show, walk

PRESETS = ("small", "medium", "large", "paper")
SUITES = registry.names("env")
HEADER = "| Setting | `small` | `medium` | `large` | `paper` | Meaning | Commands | |\n"


def row(*items: Setting) -> str:
    """One setting, given in each preset."""
    item, values = items[0], [show(x.value) for x in items]
    cells = [x if i == 0 or x != values[i - 1] else "" for i, x in enumerate(values)]
    choices = f": {', '.join(item.rule.choices)}" if item.rule.choices else ""
    used = [suite for suite in SUITES if item.applies_to(suite)]
    unused = [suite for suite in SUITES if suite not in used]
    commands = f"not {', '.join(unused)}" if 0 < len(unused) < len(used) else ", ".join(used)
    marks = "R" * item.rule.may_change + "W" * item.rule.architecture
    cells += [item.rule.help + choices, commands if unused else "all", marks]
    return f"| `{item.name}` | {' | '.join(cells)} |\n"


def table() -> str:
    """Every setting that has a flag."""
    settings = zip(*(walk(preset(name)) for name in PRESETS), strict=True)
    rows = [row(*items) for items in settings if any(map(items[0].applies_to, SUITES))]
    return HEADER + "|---" * 8 + "|\n" + "".join(rows)


if __name__ == "__main__":
    page = Path(__file__).with_name("settings.md")
    page.write_text(page.read_text().partition("| Setting |")[0] + table())
