import numpy as np
import pytest

from steadyarm.core.compiled import Compiled, Floats
from steadyarm.jit.reloadable_object import ReloadableObject


class Leaf(Compiled):
    scale = 1

    count: int
    is_set: bool
    limit: float
    values: Floats

    def __init__(self, count):
        self.count, self.is_set, self.limit = count, count % 2, None
        self.values = np.full(2, count / 2)


class SubclassLeaf(Leaf):
    pass


class Tree(Compiled):
    first: Leaf
    alias: Leaf
    others: list[Leaf]

    def __init__(self, count):
        self.first = self.alias = Leaf(count)
        self.others = [Leaf(count + 1), Leaf(count + 2)]


def read_fields(tree):
    return [(x.count, bool(x.is_set), x.values.tolist()) for x in (tree.first, *tree.others)]


def test_reload_copies_every_field_and_leaves_the_source_unbound():
    runtime, source = ReloadableObject(Tree(0)), Tree(5)
    assert runtime.reload(source)
    assert read_fields(runtime.sync()) == read_fields(Tree(5))
    runtime.memory[:] = 0
    assert runtime.reload(source)
    assert read_fields(runtime.sync()) == read_fields(source) == read_fields(Tree(5))


@pytest.mark.parametrize(
    "edit",
    [
        "tree.first.scale = 2",
        "tree.first.limit = 1.0",
        "tree.first.count = 0.5",
        "tree.first.is_set = None",
        "tree.first.values = np.zeros(1)",
        "tree.first.values = np.zeros(2, np.float32)",
        "tree.first = tree.alias = SubclassLeaf(1)",
        "tree.alias = Leaf(1)",
        "tree.others[1] = tree.first",
        "tree.others.pop()",
    ],
)
def test_another_structure_is_rejected_and_the_initial_state_is_kept(edit):
    runtime, tree = ReloadableObject(Tree(0)), Tree(5)
    expected = runtime.initial_state.copy()
    exec(edit, globals(), {"tree": tree})
    assert not runtime.reload(tree)
    assert (runtime.initial_state == expected).all()
