import itertools
import math

import pytest
from scipy.special import betaln

from envharness.rigger.stopping import StoppingRule, chance_in_band

BAND = (0.2, 0.8)


def exact_figures(rule):
    """Mean rollouts, the share of accepted that are in band, and good ones per 1,000 rollouts, under the prior."""
    paths, rollouts, accepted, good = {(0, 0): 1}, 0.0, 0.0, 0.0
    while paths:
        onward = {}
        for (wins, losses), count in paths.items():
            decision = rule.decision(wins, losses)
            chance = count * math.exp(betaln(wins + 0.5, losses + 0.5) - betaln(0.5, 0.5))
            if decision is None:
                rollouts += chance
                for state in ((wins + 1, losses), (wins, losses + 1)):
                    onward[state] = onward.get(state, 0) + count
            elif decision:
                accepted += chance
                good += chance * chance_in_band(wins, losses, BAND)
        paths = onward
    return round(rollouts, 1), round(100 * good / accepted), round(1000 * good / rollouts)


def test_the_rules_have_the_yield_and_purity_that_the_manual_gives():
    assert exact_figures(StoppingRule(BAND, 12)) == (4.5, 85, 51)
    assert exact_figures(StoppingRule(BAND, 5, sequential=False)) == (5, 69, 70)


def test_playing_rollouts_together_never_plays_one_too_many():
    rule = StoppingRule(BAND, 8)
    for outcomes in itertools.product([0, 1], repeat=8):
        counts = [(sum(outcomes[:n]), n - sum(outcomes[:n])) for n in range(9)]
        one_by_one = next(n for n in range(9) if rule.decision(*counts[n]) is not None)
        played = 0
        while more := rule.surely_needed(*counts[played]):
            played += more
        assert played == one_by_one


@pytest.mark.parametrize(("band", "most", "possible"), [(BAND, 12, True), (BAND, 3, False), ((0.4, 0.6), 12, False)])
def test_it_knows_when_certainty_is_out_of_reach(band, most, possible):
    assert StoppingRule(band, most).can_accept() is possible
