"""The findings as PNG and GIF files, and as one HTML page that embeds them all."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2
import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from ..common import figures
from ..common.animations import encode_gif, side_by_side
from .findings import UNUSED_KL, Findings
from .forecast_figures import MOST_PANELS, forecast_figures
from .interventions import Forecast
from .owners import owners_figure

Logged = Sequence[Mapping[str, float]]  # the lines of metrics.jsonl

_COLUMNS = 9


def write_page(
    folder: Path | str, findings: Findings, logged: Logged = (), title: str = "", about: str = ""
) -> Path:
    """Writes the figures and index.html into `folder`, and returns the page's path."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    drawn = {
        "sight": _sight(findings),
        "r2": _r2(findings),
        "traversals": _traversals(findings),
        "probes": _probes(findings),
        "open_loop": _open_loop(findings),
        "action_effect": _action_effect(findings),
        "training": _training(logged),
        **forecast_figures(findings.forecasts),
    }
    files = {f"{name}.png": _png(figure) for name, figure in drawn.items() if figure is not None}
    if findings.forecast and findings.probed.ndim == 4:
        files |= _gifs(findings, findings.forecast)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    sources = {
        name: f"data:image/{name[-3:]};base64,{base64.b64encode(content).decode()}"
        for name, content in files.items()
    }
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    html = templates.get_template("page.html").render(
        title=title,
        about=about,
        findings=findings,
        sources=sources,
        unused_kl=UNUSED_KL,
        most_panels=MOST_PANELS,
    )
    page = folder / "index.html"
    page.write_text(html, encoding="utf-8", errors="replace")
    return page


def _sight(findings: Findings) -> Figure | None:
    if not (shares := findings.shares):
        return None
    return owners_figure({"frame": shares.frames, "seen by": shares.tinted}, len(findings.graph))


def _r2(findings: Findings) -> Figure | None:
    tables = {"trained": findings.r2, "untrained": findings.r2_untrained}
    tables = {title: table for title, table in tables.items() if table}
    if not tables:
        return None
    figure, axes = figures.panels(len(tables), 4.8, 1.1 + 0.42 * len(findings.r2))
    for axis, (title, table) in zip(axes, tables.items(), strict=True):
        values = np.array([list(scores.values()) for scores in table.values()])
        sets = list(next(iter(table.values())))
        figures.heat_map(axis, values, list(table), sets, title=title, xlabel="read from blocks")
    return figure


def _traversals(findings: Findings) -> Figure:
    most = max(float(traversal.spread.max()) for traversal in findings.traversals.values())
    rows = {}
    for blocks, (observations, spread) in findings.traversals.items():
        row = observations[np.linspace(0, len(observations) - 1, _COLUMNS).round().astype(int)]
        if row.ndim == 4:
            heat = colormaps["magma"](spread.max(-1) / max(most, 1), bytes=True)[..., :3]
            row = np.concatenate([row, heat[None]])
        else:
            row = row - row.mean(0)
        rows[_name(blocks)] = row
    return figures.observation_rows(rows)


def _probes(findings: Findings) -> Figure:
    rows = {f"{_name(k)}\n{x.explained:z.0%}": x.observations for k, x in findings.probes.items()}
    return figures.observation_rows({"true": findings.probed} | rows)


def _open_loop(findings: Findings) -> Figure | None:
    if not findings.forecast:
        return None
    true, _, context = findings.forecast
    stride, steps = (2, "every second") if true.ndim == 5 and len(true) > 10 else (1, "every")
    rows = {name: clip[::stride] for name, clip in _clips(findings.forecast).items()}
    return figures.observation_rows(rows, f"{steps} step; the model sees the first {context} steps")


def _clips(forecast: Forecast) -> dict[str, np.ndarray]:
    return {
        f"{name} {clip + 1}": observations[:, clip]
        for clip in range(forecast.true.shape[1])
        for name, observations in (("true", forecast.true), ("predicted", forecast.predicted))
    }


def _action_effect(findings: Findings) -> Figure:
    figure, (axis,) = figures.panels(1, 4.8, 2.6)
    blocks, lags = findings.action_effect.shape
    names = [_name(str(block + 1)) for block in range(blocks)]
    later = [str(lag + 1) for lag in range(lags)]
    figures.heat_map(axis, findings.action_effect, names, later, xlabel="steps after the action")
    return figure


def _training(logged: Logged) -> Figure | None:
    rows = [row for row in logged if "kl/block_1" in row]
    if not rows:
        return None
    updates = [row["updates"] for row in rows]

    def lines(prefix: str, names: Sequence[str]) -> dict[str, figures.Curve]:
        keys = sorted(key for key in rows[0] if key.startswith(prefix))
        series = [[row.get(key, np.nan) for row in rows] for key in keys]
        return {name: (updates, values) for name, values in zip(names, series, strict=False)}

    estimates = lines("mi/", figures.MI_LABELS)
    figure, (kl, *mi) = figures.panels(2 if estimates else 1, 4.8, 3.2)
    blocks = [_name(block) for block in "1234"]
    figures.curves(kl, lines("kl/", blocks), xlabel="updates", ylabel="KL, nats", yscale="log")
    kl.yaxis.set_major_formatter("{x:g}")
    low, high = kl.get_ylim()
    kl.yaxis.set_minor_formatter("{x:g}" if high < 10 * low else "")
    for axis in mi:
        figures.curves(axis, estimates, xlabel="updates", ylabel="MI, nats")
    return figure


def _gifs(findings: Findings, forecast: Forecast) -> dict[str, bytes]:
    there_and_back = {
        _name(blocks): np.concatenate([observations, observations[-2:0:-1]])
        for blocks, (observations, _) in findings.traversals.items()
    }
    return {
        "traversals.gif": encode_gif(side_by_side(there_and_back), 120),
        "open_loop.gif": encode_gif(side_by_side(_clips(forecast)), 160),
    }


def _name(blocks: str) -> str:
    return f"blocks {blocks.replace(',', ', ')}" if "," in blocks else f"block {blocks}"


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", bbox_inches="tight")
    return file.getvalue()
