"""FalseStart: a start just after a mistake, which the policy has to put right."""

import random
from collections.abc import Iterator

from envharness.core.errors import SetupError
from envharness.core.registry import register_harness
from envharness.layers._generated_setup import GeneratedSetup, SetupSettings
from envharness.layers._places import finds, names_in, ways_to_places


@register_harness("false_start")
class FalseStart(GeneratedSetup[SetupSettings]):
    """Fetches a thing as the gold solution does, takes it to a random place, and does something else with it there."""

    settings_type, reads_gold = SetupSettings, True

    def choose(self, chance: random.Random) -> Iterator[str]:
        ways, solution = ways_to_places(self.offered()), self.solution()
        for taking, thing, _ in finds(solution, list(ways.values()))[:1]:
            done = solution.index(taking) + 1
            yield from solution[:done]
            right = next((action for action in solution[done:] if thing in names_in(action)), None)
            place = chance.choice(sorted(ways))
            if ways[place] in self.offered():
                yield ways[place]
            wrong = [one for one in self.offered() if names_in(one) == [thing, place] and one != right]
            if not wrong:
                raise SetupError(f"Nothing else can be done with {thing} at {place}.")
            yield chance.choice(wrong)
