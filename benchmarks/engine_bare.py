"""The baseline: `python engine_bare.py URL EPISODES IN_FLIGHT BODIES` sends each episode's requests, and no more."""

import asyncio
import json
import sys
from typing import Any

from openai import AsyncOpenAI


async def main(url: str, episodes: int, in_flight: int, bodies: list[dict[str, Any]]) -> None:
    left = iter(range(episodes))

    async def lane(client: AsyncOpenAI) -> None:
        for _ in left:
            for body in bodies:
                await client.chat.completions.create(**body)

    async with AsyncOpenAI(base_url=url, api_key="none") as client:
        await asyncio.gather(*(lane(client) for _ in range(in_flight)))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), json.loads(sys.argv[4])))
