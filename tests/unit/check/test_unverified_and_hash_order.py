import pytest

from profaudit.compare.table import Entry, Kind
from profaudit.converters.hash_order import best_choice
from profaudit.converters.unverified import verify
from profref.model.profile import Frame

SURE, ODD, ALSO_ODD = (Entry(Kind.BODY, *where) for where in ("f1", "g1", "g2"))
RIGHT = {SURE: 90, ODD: 6, ALSO_ODD: 4}


def distrust(entry):
    return "odd" if entry.function == "g" else ""


def test_a_distrusted_function_that_agrees_is_verified():
    comparison, unverified, _ = verify(RIGHT, RIGHT, distrust)
    assert (comparison.agrees, comparison.compared, unverified) == (True, 3, ())


@pytest.mark.parametrize(("count", "percent"), [(0, 10), (806, 90)])
def test_one_that_differs_weighs_the_larger_of_its_counts(count, percent):
    comparison, (unverified,), share = verify(RIGHT, RIGHT | {ODD: count}, distrust)
    assert (comparison.agrees, unverified.function, share) == (True, "g", percent)


def test_distrust_excuses_nothing_else():
    assert verify(RIGHT, RIGHT | {ODD: 0, SURE: 91}, distrust).comparison.differing == 1
    assert verify({ODD: 6}, {}, distrust).comparison.differing == 1
    assert not verify({ODD: 6}, {ODD: 7}, distrust).comparison.agrees


TIES = [(Frame(f"f{number}"),) for number in range(30)]


def test_many_independent_ties_take_one_try_each():
    goal, tries = frozenset(TIES[::3]), []
    assert best_choice(TIES, [], lambda c: tries.append(c) or len(c ^ goal)) == goal
    assert len(tries) <= len(TIES) + 1


def test_ties_that_help_only_together_are_found_among_few():
    goal = frozenset(TIES[:2])
    assert best_choice(TIES[:3], [], lambda choice: int(choice != goal)) == goal


def test_where_no_choice_helps_the_references_own_stands():
    assert best_choice(TIES, [], lambda _: 5) == frozenset()
