"""An environment written with OpenEnv alone, for ladder.yaml to rig.

pip install openenv        # in a virtual environment of its own
python examples/openenv/ladder_server.py [PORT]
"""

import random
import sys

import uvicorn
from openenv.core.env_server import Action, Environment, Observation, State, create_app

MOVES = {"climb": 1, "descend": -1, "rest": 0}


class Move(Action):
    move: str


class Sight(Observation):
    text: str
    moves: tuple[str, ...] = tuple(MOVES)


class Ladder(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self):
        super().__init__()
        self.rung = self.top = self.steps = 0

    def reset(self, seed=None, episode_id=None, **kwargs):
        self.rung, self.top, self.steps = 0, random.Random(seed).randint(5, 9), 0
        return Sight(text=f"Climb to rung {self.top}. You are on the ground.")

    def step(self, action, timeout_s=None, **kwargs):
        self.rung, self.steps = max(self.rung + MOVES.get(action.move, 0), 0), self.steps + 1
        won = self.rung == self.top
        return Sight(text=f"You are on rung {self.rung}.", reward=float(won), done=won)

    @property
    def state(self):
        return State(step_count=self.steps)


app = create_app(Ladder, Move, Sight, max_concurrent_envs=8)

if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]) if len(sys.argv) > 1 else 8000, log_level="warning")
