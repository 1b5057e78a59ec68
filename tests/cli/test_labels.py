"""Reports group the runs of `train` by these labels."""

import functools

import gymnasium
from toys import Counter, Dot

from ifactor_jax.launch.labels import label_of


def makers():
    """Each is of another environment. Every call makes new objects."""

    def of(name):
        return lambda: gymnasium.make(name)

    return [
        lambda: gymnasium.make("CartPole-v1"),
        lambda: gymnasium.make("Pendulum-v1"),
        lambda: gymnasium.make("Pendulum-v1", g=3),
        lambda: Dot(),
        lambda: Counter(),
        *map(of, ("a", "b", object())),
        *(functools.partial(gymnasium.make, "Pendulum-v1", g=x) for x in (3, 4)),
        *map(Counter, ("raise", "die")),
    ]


def test_different_environments_have_different_labels_and_equal_ones_the_same():
    first, second = makers(), makers()
    labels = list(map(label_of, first))
    assert len(set(labels)) == len(labels) and labels == list(map(label_of, second))
    assert {x.partition("-")[0] for x in labels} == {"lambda", "make", "Counter"}


def test_a_name_is_its_own_label_and_a_closure_may_hold_itself():
    def again():
        return again

    assert list(map(label_of, (Dot, Dot(), makers))) == ["Dot", "Dot", "makers"]
    assert label_of(again).startswith("again-")
