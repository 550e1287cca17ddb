"""Merging and finding skills by their embeddings."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from envharness.core.concurrency import gather
from envharness.core.data import content_id
from envharness.core.templates import render
from envharness.learn.settings import SkillSettings
from envharness.learn.skill_bank import Skill, SkillBank
from envharness.models.metering import Meter
from envharness.models.protocol import Embedder, Embeddings

Vectors = NDArray[np.float64]
_EMBEDDINGS = TypeAdapter(Embeddings)


class MeteredEmbedder:
    """Unit vectors. Each text is bought once in the life of the run folder."""

    def __init__(self, embedder: Embedder, meter: Meter) -> None:
        self._embedder, self._meter = embedder, meter
        self._turns: dict[str, asyncio.Lock] = {}

    async def vector(self, text: str) -> Vectors:
        key = content_id("embedding", text)
        async with self._turns.setdefault(key, asyncio.Lock()):
            bought = await self._meter.buy(key, "embedder", _EMBEDDINGS, lambda: self._embedder.embed([text]))
        vector: Vectors = np.array(bought.vectors[0])
        return vector / (float(np.linalg.norm(vector)) or 1.0)

    async def vectors(self, skills: Sequence[Skill]) -> Vectors:
        return np.array(await gather(lambda skill: self.vector(skill.text()), skills, width=16))


async def without_near_duplicates(bank: SkillBank, embedder: MeteredEmbedder, above: float) -> SkillBank:
    vectors = await embedder.vectors(bank.skills)
    kept: dict[int, Skill] = {}
    for position, skill in enumerate(bank.skills):
        similarity = vectors[list(kept)] @ vectors[position]
        if kept and similarity.max() > above:
            twin = list(kept)[int(similarity.argmax())]
            kept[twin] = kept[twin].joined_with(skill)
        else:
            kept[position] = skill
    return SkillBank(skills=list(kept.values()))


def most_relevant(query: Vectors, vectors: Vectors, count: int, diversity: float) -> list[int]:
    """By maximal marginal relevance: each pick is close to the query, and far from the picks before it."""
    relevance, overlap = vectors @ query, np.zeros(len(vectors))
    chosen: list[int] = []
    for _ in range(min(count, len(vectors))):
        merit = (1 - diversity) * relevance - diversity * overlap
        merit[chosen] = -np.inf
        chosen.append(int(merit.argmax()))
        overlap = np.maximum(overlap, vectors @ vectors[chosen[-1]])
    return chosen


@dataclass(frozen=True, eq=False)
class SkillAdviser:
    bank: SkillBank
    vectors: Vectors
    embedder: MeteredEmbedder
    settings: SkillSettings

    async def positions(self, task_text: str) -> list[int]:
        if not self.bank.skills:
            return []
        query = await self.embedder.vector(task_text)
        return most_relevant(query, self.vectors, self.settings.retrieve, self.settings.diversity)

    async def __call__(self, task_text: str) -> str:
        skills = [self.bank.skills[position] for position in await self.positions(task_text)]
        return render(__package__, "advice", skills=skills) if skills else ""
