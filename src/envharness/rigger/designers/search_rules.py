"""The Rules that the search designer composes. None knows anything about an environment."""

NO_RETRACING = """class _Rules(Rules):
    def __init__(self):
        self.offered = []
        self.taken = {}

    def modify_transition(self, action, raw_response, env_state):
        values = list(action.kwargs.values())
        sole = len(values) == 1 and values[0] in self.offered
        text = values[0] if sole else json.dumps({"name": action.name, "kwargs": action.kwargs})
        self.taken[text] = self.taken.get(text, 0) + 1
        return raw_response

    def filter_observation(self, obs, env_state):
        self.offered = obs.data.get("admissible") or []
        fresh = [text for text in self.offered if self.taken.get(text, 0) < LIMIT]
        if fresh:
            obs.data["admissible"] = fresh
        return obs
"""

STEP_CAP = """class _Rules(Rules):
    def __init__(self):
        self.left = LIMIT

    def modify_transition(self, action, raw_response, env_state):
        self.left -= 1
        raw_response.truncated = raw_response.truncated or (self.left <= 0 and not raw_response.terminated)
        return raw_response

    def filter_observation(self, obs, env_state):
        if self.left == LIMIT:
            obs.text += f"\\nYou have {LIMIT} steps."
        return obs
"""

NOT_YET = """class _Rules(Rules):
    def __init__(self):
        self.others = set()

    def filter_action(self, action, env_state):
        if [action.name, action.kwargs] != HABIT:
            self.others.add(repr([action.name, action.kwargs]))
        elif len(self.others) < LIMIT:
            return Blocked(f"That is not possible until you have tried {LIMIT - len(self.others)} more things.")
        return action
"""


def with_constants(source: str, **constants: object) -> str:
    """Values go in as literals, so that text from an environment stays text."""
    lines = ["import json", ""] if "json." in source else []
    return "\n".join([*lines, *(f"{name} = {value!r}" for name, value in constants.items()), "", "", source])
