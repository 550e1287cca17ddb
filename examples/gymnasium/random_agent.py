"""Play a stack through Gymnasium's interface and one of its wrappers.

pip install ".[gymnasium]"
python examples/gymnasium/random_agent.py
"""

import random

from gymnasium.wrappers import RecordEpisodeStatistics

from envharness import Setup, make
from envharness.adapters.gymnasium import to_gymnasium

with RecordEpisodeStatistics(to_gymnasium(Setup(make("household"), ["inventory"]), reward="success")) as env:
    for seed in range(3):
        rng, over = random.Random(seed), False
        text, info = env.reset(seed=seed)
        goal = info["goal"]
        while not over:
            text, reward, terminated, truncated, info = env.step(rng.choice(info["admissible"]))
            over = terminated or truncated
        print(f"{'Won' if info['is_success'] else 'Lost'} after {info['episode']['l']} steps: {goal}")
