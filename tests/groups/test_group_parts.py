import jax
import numpy as np
import pytest
import scipy.stats

from ifactor_jax.errors import InputError
from ifactor_jax.groups import ActionVAE, MaskedMatrices, disentanglement
from ifactor_jax.groups.causal import THRESHOLD, edge_scores
from ifactor_jax.groups.clustering import Evidence, mixed_actions, weigh
from ifactor_jax.groups.data import worlds
from ifactor_jax.groups.data.compression import Compression
from ifactor_jax.groups.data.screening import screen
from ifactor_jax.groups.data.transitions import Transitions
from ifactor_jax.groups.linear import refit, relative_errors
from ifactor_jax.groups.matrices import GivenMatrices, PlaneRotations
from ifactor_jax.groups.metrics import independence
from ifactor_jax.groups.scoring import hit_rates, true_factors

FACTORS, BLOCKS = (0, 0, 1, 1, 2, 2), np.repeat([0, 1, 2], 2)
VIEWS = np.random.default_rng(0).integers(256, size=(3, 72, 4, 4, 3), dtype=np.uint8)


def circles(labels):
    """The perfect code of flatland."""
    angles = 2 * np.pi * labels / [5, 5, 3]
    return np.stack([np.cos(angles), np.sin(angles)], -1).reshape(len(labels), -1)


@pytest.fixture(scope="module")
def perfect():
    truth = worlds.flatland()
    return truth.transitions.showing(circles(truth.labels)), truth


@pytest.mark.parametrize(
    ("make", "states", "factors"),
    [
        (worlds.flatland, 75, FACTORS),
        (lambda: worlds.flatland(permuted=True), 150, (0, 0, 1, 1, 2, 2, 2, 2, 2)),
        (lambda: worlds.coil(VIEWS, (7, 5)), 70, (0, 0, 1, 1, 2)),
        (lambda: worlds.coil(VIEWS, (5, 5, 3)), 450, (*FACTORS, 3, 3, 3, 3, 3)),
    ],
)
def test_a_worlds_states_differ_and_its_matrices_represent_its_actions(make, states, factors):
    data = (truth := make()).transitions
    assert len({x.tobytes() for x in data.table}) == states
    assert tuple(true_factors(data, truth.labels)) == factors
    codes = np.zeros((states, truth.matrices.shape[1]))
    codes[0] = np.arange(1, codes.shape[1] + 1)
    for before, action, after in [*zip(data.before, data.action, data.after, strict=True)] * 2:
        if codes[before].any():
            codes[after] = truth.matrices[action] @ codes[before]
    assert len(np.unique(codes.round(6), axis=0)) == states
    assert relative_errors(data.showing(codes), truth.matrices).max() < 1e-6


def test_a_turn_follows_its_object_to_another_slot():
    data = worlds.coil(VIEWS, (7, 5)).transitions
    successors = data.after.reshape(70, 5)
    shown = data.table[successors[successors[0, 4], 0]]
    np.testing.assert_array_equal(shown, np.hstack([VIEWS[1, 0], VIEWS[0, 10]]))


def test_the_metrics_tell_a_perfect_code_from_a_scrambled_one(perfect):
    codes, truth = perfect
    scores = disentanglement(codes.table, truth.labels)
    for name in ("beta_vae", "dci", "modularity", "block_mig", "block_sap"):
        assert scores[name] == pytest.approx(1), name
    assert independence(codes, FACTORS) == pytest.approx(1)
    assert disentanglement(truth.labels, truth.labels) == pytest.approx(dict.fromkeys(scores, 1))

    shuffled = np.random.default_rng(0).permutation(codes.table)
    scores = disentanglement(shuffled, truth.labels)
    assert max(scores[name] for name in ("mig", "dci", "sap", "block_mig", "block_sap")) < 0.15
    assert scores["beta_vae"] < 0.6 and scores["modularity"] < 0.8
    assert independence(codes.showing(shuffled), FACTORS) < 0.6
    rotated = disentanglement(codes.table @ scipy.stats.ortho_group.rvs(6, 1, 0), truth.labels)
    assert rotated["dci"] < 0.6 and rotated["block_sap"] < 0.6


def test_a_lost_factor_is_neither_independent_nor_predicted(perfect):
    codes, truth = perfect
    lost = codes.showing(codes.table * (BLOCKS < 2))
    assert independence(lost, FACTORS) == pytest.approx(1 / 3)
    assert relative_errors(lost, truth.matrices).round(6).tolist() == [0, 0, 0, 0, 1, 1]


def test_the_refit_finds_the_matrices_in_a_skewed_basis(perfect):
    codes, truth = perfect
    skew = np.kron(np.eye(3), [[1, 0.5], [0, 2]])
    skewed = codes.showing(codes.table @ skew.T)
    matrices = refit(skewed, FACTORS, BLOCKS)
    np.testing.assert_allclose(matrices, skew @ truth.matrices @ np.linalg.inv(skew), atol=1e-9)
    assert hit_rates(skewed, matrices) == [1, 1, 1, 1]
    assert hit_rates(skewed, 3 * matrices)[-1] == 0


def test_clustering_finds_the_factors_and_names_an_action_that_moves_two(perfect):
    codes, truth = perfect
    assert weigh(codes, truth.matrices).partitions() == [FACTORS]
    successors = codes.after.reshape(75, 6)
    successors = np.column_stack([successors, successors[successors[:, 0], 2]])
    mixed = Transitions.of_successors(codes.table, successors, "abcdefg")
    matrices = np.array([*truth.matrices, truth.matrices[0] @ truth.matrices[2]])
    assert weigh(mixed, matrices).partitions() == []
    assert mixed_actions(mixed, matrices) == [[6]]


def test_a_cut_that_fails_its_checks_gives_way_to_a_neighbour():
    # The first cut parts a from b, but they do not commute.
    distances = np.array([[0, 0.6, 1.5], [0.6, 0, 1.5], [1.5, 1.5, 0]])
    evidence = Evidence(distances, np.array([[0, 1, 0], [1, 0, 0], [0, 0, 0]]), 0.01)
    assert evidence.cuts()[0] == (0, 1, 2)
    assert "commute" in evidence.objection((0, 1, 2))
    assert evidence.partitions() == [(0, 0, 1)]


def test_only_the_gated_world_has_an_edge_from_colour_to_x(perfect):
    codes, _ = perfect
    gated = worlds.flatland(gated=True).changed.showing(codes.table)
    assert edge_scores(codes, BLOCKS).max() < 1e-3
    leaky = np.column_stack([codes.table, 0.2 * codes.table[:, 0] * codes.table[:, 4]])
    assert edge_scores(codes.showing(leaky), np.append(BLOCKS, 2)).max() < THRESHOLD
    assert np.argwhere(edge_scores(gated, BLOCKS) > THRESHOLD).tolist() == [[2, 0]]


def test_screening_names_each_action_that_is_no_groups():
    state = np.arange(12)
    moves = [(state + 1) % 12, state, np.minimum(state + 3, 11), state, (state + 2) % 12]
    before, action, after = np.tile(state, 5), np.repeat([0, 1, 2, 4, 4], 12), np.hstack(moves)
    data = Transitions(state[:, None], before, action, after, tuple("abcde"))
    usable, problems, notes = screen(data)
    assert usable.names == ("a",)
    assert notes == ["Action b changes nothing, and belongs to no factor."]
    causes = ("c, which cannot be undone", "d is never seen", "e: from the same observation")
    assert all(cause in text for cause, text in zip(causes, problems, strict=True))
    with pytest.raises(InputError, match="No action can be learned"):
        screen(data.only([2]))


def test_screening_drops_a_rare_outcome_and_keeps_its_action():
    before = np.append(np.tile(np.arange(12), 3), 5)
    after = np.append((before[:-1] + 1) % 12, 0)
    usable, problems, notes = screen(Transitions(np.eye(12), before, 0 * before, after, ("a",)))
    assert usable.after.tolist() == after[:-1].tolist() and not problems
    assert notes == ["Left out 1 transitions that contradict more frequent ones."]


def test_clusters_are_numbered_in_order_of_appearance():
    labels = np.array([2, 0, 2, 1, 0, 1])
    evidence = Evidence(np.not_equal.outer(labels, labels) * 1.0, np.zeros((6, 6)), 0.01)
    assert evidence.partitions() == [(0, 1, 0, 2, 1, 2)]


def test_compression_keeps_images_and_their_relative_distances():
    images = worlds.coil(VIEWS, (7, 5)).transitions.table
    compression = Compression.of(images)
    compressed = compression.compress(images)
    np.testing.assert_array_equal(compression.expand(compressed), images)
    assert compressed.var() == pytest.approx(1, 1e-4)
    pixels, ours = (scipy.spatial.distance.pdist(x.reshape(70, -1)) for x in (images, compressed))
    np.testing.assert_allclose(ours / ours[0], pixels / pixels[0], 1e-4)


def test_hard_masks_leave_other_blocks_exactly_alone():
    params = {"free": {"entries": np.ones((2, 3, 3))}, "logits": np.array([[200.0], [0.0]])}
    matrices = jax.jit(MaskedMatrices((0, 1), 3).apply)({"params": params})
    t = np.tanh(1)
    np.testing.assert_allclose(
        matrices, [[[t, 0, t], [0, 1, 0], [t, 0, t]], np.diag([1, t, 1])], 1e-6
    )


def test_plane_rotations_are_the_product_of_their_turns():
    a, b, c = angles = np.array([0.3, -1.0, 2.0])
    turn = scipy.spatial.transform.Rotation.from_euler("ZYX", [a, -b, c]).as_matrix()
    matrices = jax.jit(PlaneRotations(1, 3).apply)({"params": {"angles": angles[None]}})
    np.testing.assert_allclose(matrices[0], turn, atol=1e-6)


def test_the_loss_has_its_hand_worked_terms():
    class Transparent(ActionVAE):
        def encode(self, x):
            return x

        def decode(self, z):
            return z

    # Action 0 misses by 0.5 and moves 0.5. Action 1 misses by 2 and moves 4.
    model = Transparent(GivenMatrices((((1.0,),), ((-1.0,),))), 1, weight=2.0)
    frames = np.array([[[1.0], [1.0]], [[1.5], [-3.0]]])
    terms = jax.jit(model.apply)({}, frames, np.array([[0, 1]]), np.ones((2, 2, 1)), 0.0)
    action = (0.25**2 + 4**2) / (0.25 + 4)
    expected = {"reconstruction": 0.01, "action": action, "move": 0.125}
    assert terms == pytest.approx(expected | {"loss": 0.01 + 2 * (action + 0.125)}, 1e-5)
