"""Play eight episodes at once, at random, with OpenEnv's own client.

envharness serve household
python examples/openenv/client.py [URL]     # where `pip install openenv` has run
"""

import asyncio
import random
import sys

from openenv.core import GenericEnvClient


async def play(url, seed):
    rng = random.Random(seed)
    async with GenericEnvClient(base_url=url) as env:
        result = await env.reset(seed=seed)
        while not result.done:
            result = await env.step({"text": rng.choice(result.observation["admissible"])})
        state = await env.state()
    print(f"{state['environment']}: {state['outcome']} after {state['step_count']} steps")


async def main(url="http://127.0.0.1:8000"):
    await asyncio.gather(*(play(url, seed) for seed in range(8)))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
