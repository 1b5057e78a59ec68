"""The analysis of a stored offline run, whose three updates have taught it nothing."""

import dataclasses
import html.parser
import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from experiments import analyze, offline
from ifactor_jax import InputError, analysis, encode_recordings, load_run
from ifactor_jax.analysis.findings import Findings
from ifactor_jax.analysis.interventions import Forecast, Traversal
from ifactor_jax.analysis.owners import Shares, shares_of
from ifactor_jax.analysis.probes import Probe
from ifactor_jax.analysis.states import Model
from ifactor_jax.method import Evidence
from ifactor_jax.nets import IFACTOR_GRAPH

STORED = Path(__file__).parents[1] / "data" / "release_0_2"
DATA = STORED / "episodes.npz"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = shutil.copytree(STORED / "offline", tmp_path_factory.mktemp("a") / "<script>&run")
    analyze.main([f"--logdir={folder}", f"--data={DATA}", "--frames=30", "--probe_steps=2"])
    return folder


@pytest.fixture(scope="module")
def saved(run):
    return load_run(run, data=DATA)


def test_the_page_stands_alone_and_keeps_names_as_text(run):
    tags, text = [], []
    parser = html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = text.append
    parser.feed((run / "analysis/index.html").read_text("utf-8"))
    sources = [attributes["src"] for _, attributes in tags if "src" in attributes]
    assert len(sources) == len(list(run.glob("analysis/*.png"))) == 5
    assert all(source.startswith("data:image/png;base64,") for source in sources)
    assert not {"script", "link"} & {tag for tag, _ in tags}
    assert f"What the blocks hold: {run.parent.name}/<script>&run" in text


def test_the_result_has_each_sensor_and_block(run):
    result = json.loads((run / "analysis/result.json").read_text())
    assert [sensor["entry"] for sensor in result["sensors"]] == [0, 1]
    assert (result["updates"], len(result["kl"])) == (3, 4)
    assert list(result["probes"]) == ["1", "1,2", "3", "4", "3,4"]


def test_an_action_reaches_only_the_blocks_that_the_graph_lets_it(saved):
    frames = analysis.sample_frames(saved.model, saved.fit[0], 30)
    effect = analysis.action_effect(saved.model, frames)
    assert (effect[[1, 3], 0] == 0).all()
    assert (effect[[0, 2], 0] > 0).all()
    assert effect[1, 1] > 0  # through block 1, which block 4 does not read
    assert not effect[3].any()


def test_each_episode_gives_one_settled_frame_before_any_gives_a_second(saved):
    (dataset,) = saved.fit
    numbered = dataclasses.replace(dataset, factors={"row": np.arange(len(dataset))[:, None]})
    frames = analysis.sample_frames(saved.model, numbered, 6)
    rows = frames.factors["row"].ravel()
    assert sorted(dataset.episodes()[rows]) == list(range(6))
    assert (dataset.ages()[np.sort(rows)] >= [4, 4, 4, 4, 4, 2]).all()  # the last has 3 steps
    np.testing.assert_array_equal(frames.action, dataset.steps.action[rows])
    np.testing.assert_allclose(frames.observation, dataset.observation[rows])


def test_other_data_is_refused(run, tmp_path):
    arrays, other = dict(np.load(DATA)), tmp_path / "other.npz"
    np.savez(other, **arrays | {"reward": -arrays["reward"]})
    before = (run / "config.json").read_text()
    for command in (offline, analyze):
        with pytest.raises(InputError, match=r"other\.npz is not the data"):
            command.main([f"--logdir={run}", f"--data={other}"])
    assert (run / "config.json").read_text() == before
    np.savez(other, **arrays | {"observation": arrays["reward"]})
    with pytest.raises(InputError, match=r"vectors of size 1 .* vectors of size 2"):
        encode_recordings(run, other)


def test_each_camera_is_shown_in_the_colours_of_its_pixels_blocks(saved):
    (dataset,) = saved.fit
    pixels = np.uint8([[[30, 60, 90, 0, 0, 0], [0, 0, 0, 200, 100, 0]]])  # two, in two cameras
    steps = dataset.steps._replace(observation={"image": np.stack([pixels] * len(dataset))})
    separator = SimpleNamespace(owners=lambda _, x: np.tile([[0, 2], [1, 3]], (len(x), 1, 1, 1)))
    model = Model(SimpleNamespace(separators=[separator]), {})
    frames, tinted = shares_of(model, dataclasses.replace(dataset, steps=steps), 1)
    assert frames.tolist() == [[[[30, 60, 90], [0, 0, 0], [0, 0, 0], [200, 100, 0]]]]
    # 0.4 of the grey, and 0.6 of blue, orange, green and purple
    assert tinted.tolist() == [[[[24, 92, 131], [138, 95, 0], [0, 95, 69], [162, 113, 140]]]]
    assert shares_of(saved.model, dataset) is None


def test_a_page_of_images_has_animations_scores_and_a_warning(tmp_path):
    clips = np.random.default_rng(0).integers(0, 256, (12, 2, 8, 8, 3), np.uint8)
    findings = Findings(
        graph=IFACTOR_GRAPH,
        r2={"pole": {"1": 0.9, "2": 0.1}},
        r2_untrained={},
        frames=(4000, 3000),
        kl=[1.0, 0.009, 0.011, 2.0],
        action_effect=np.zeros((4, 2)),
        traversals={"1,2": Traversal(clips[:, 0], clips[:, 0].std(0))},
        probed=clips[0],
        probes={"1": Probe(clips[1], 0.5)},
        forecast=Forecast(clips, clips[::-1], 5),
        evidence=Evidence(),
        shares=Shares.of(clips[0], np.zeros((2, 8, 8, 1), int)),
    )
    page = analysis.write_page(tmp_path, findings).read_text("utf-8")
    assert "Block 2 is unused" in page and "Block 3 is unused" not in page
    assert (page.count("data:image/gif"), page.count("data:image/png")) == (2, 6)
    lengths = [Image.open(tmp_path / f"{x}.gif").n_frames for x in ("open_loop", "traversals")]
    assert lengths == [12, 22]  # a traversal goes there and back
