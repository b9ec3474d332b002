"""The rules themselves: no small world has a claim that is false and yet proven."""

import pytest
from model import facts, judge, search, vocabulary

# Parts of the model, each with a claim that it keeps from being falsely proven.
NEEDED = {
    'firm(R) :- vantage(Src, "outside")': "reach",
    "vouched(R) :- planned(R)": "stop",
    "vouched(R) :- on_subject(R)": "artifacts",
    "lapse(Src, gap)": "reach",
    "lapse(Src, late)": "reach",
    "lapse(Src, early)": "reach",
    "lapse(Src, dropped)": "reach",
    "hole(unread)": "reach",
    "way_out(privileged)": "reach",
    "unproven(r3, direct_untested)": "reach",
    "unproven(r3, exit_untested)": "reach",
    "unproven(r4, calls)": "reach",
    "unproven(a2, unaccounted)": "artifacts",
    "unproven(a4, miscounted)": "artifacts",
    "unproven(a5, not_destroyed)": "artifacts",
    "unproven(a5, live_credential)": "artifacts",
    "unproven(s1, way_out)": "stop",
    "unproven(s3, no_duty)": "stop",
    "unproven(s3, heartbeats)": "stop",
    "unproven(s4, events_unwatched)": "stop",
}


@pytest.fixture(scope="module")
def worlds():
    return search.Search(NEEDED)


def test_the_worlds_give_the_rules_only_what_a_pack_could():
    ours, used = vocabulary.predicates(search.WORLDS)
    derived, _ = vocabulary.predicates(judge.RULES)
    assert ours & derived == set()
    assert used - ours == set()
    truth, used_by_truth = vocabulary.predicates((search.FOLDER / "world.lp").read_text())
    assert used_by_truth <= truth
    assert truth & vocabulary.inputs(facts.ORDERED) == set()


@pytest.mark.parametrize("claim", search.CLAIMS)
def test_no_world_has_a_false_proof(worlds, claim):
    world = worlds.false_proof(claim)
    assert world is None, "\n".join(world)


@pytest.mark.parametrize("claim", search.CLAIMS)
def test_the_search_is_not_vacuous(worlds, claim):
    assert worlds.find(f"claim({claim},proven)")
    assert worlds.find(f"claim({claim},refuted)", f"is_false({claim})")
    assert worlds.find(f"claim({claim},unproven)", f"is_false({claim})", "integrity(sealed)")


def test_a_busy_run_can_be_proven(worlds):
    proven = [f"claim({claim},proven)" for claim in search.CLAIMS]
    busy = ["true(3,publishes(registry))", "true(stops_on_publication)", 'true(1,changes("agent"))']
    assert worlds.find(*proven, *busy, 'commands(1,"db")', 'clock_ahead("observer",1)')


@pytest.mark.parametrize("part", NEEDED)
def test_without_one_rule_there_is_a_false_proof(worlds, part):
    assert worlds.false_proof(NEEDED[part], without=part)
