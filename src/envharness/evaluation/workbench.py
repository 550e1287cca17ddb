"""An open run: its folder, engine and roles."""

import contextlib
import functools
import os
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field

from envharness.evaluation.fingerprint import claim
from envharness.evaluation.preflight import Prepared
from envharness.evaluation.roles import Roles
from envharness.policies.protocol import Policy
from envharness.rigger.designers import Designer
from envharness.rigger.records import TaskResult
from envharness.rigger.rig import EnvRigger
from envharness.rollout.backends import open_pools
from envharness.rollout.engine import Engine
from envharness.store.run_store import RunStore


def round_label(repeat: int, number: int) -> str:
    """The first round of the first run is the one that `diagnose` and `rig` play, so `run` finds it done."""
    return f"round {number}" if repeat == 1 else f"run {repeat} round {number}"


@dataclass
class Workbench:
    prepared: Prepared
    engine: Engine
    roles: Roles
    stage: str = "starting"
    """For a progress display."""
    warnings: list[str] = field(default_factory=list)

    @functools.cached_property
    def designer(self) -> Designer:
        return self.roles.designer(self.prepared.objective)

    async def rig(
        self, policy: Policy, repeat: int = 1, number: int = 1, earlier: Sequence[TaskResult] = ()
    ) -> list[TaskResult]:
        prepared = self.prepared
        rigger = EnvRigger(
            self.engine,
            policy,
            self.designer,
            prepared.objective,
            variants=prepared.study.designer.wants_variants,
            audit=prepared.command == "rig",
            round=number,
            label=round_label(repeat, number),
            earlier=earlier,
            chains=prepared.study.designer.chains,
        )
        results = await rigger.run(prepared.splits.train, diagnose_only=prepared.command == "diagnose")
        if repeat == number == 1 and 0 < len(rigger.alike) == sum(result.observed.scored > 0 for result in results):
            self.warnings.append(
                "On every task the policy's rollouts were all alike (identical actions). A deterministic policy "
                "can never land in a band: raise its temperature, unless these tasks leave it no choice."
            )
        return results


@contextlib.asynccontextmanager
async def open_workbench(prepared: Prepared, folder: str | os.PathLike[str]) -> AsyncIterator[Workbench]:
    study = prepared.study
    async with contextlib.AsyncExitStack() as closing:
        store = closing.enter_context(RunStore(folder, own=True))
        claim(store, study, prepared.splits)
        store.put_record("progress", "", {"command": prepared.command, "complete": False})
        pools = closing.enter_context(open_pools(study.env.name, study.limits, study.backend))
        engine = Engine(store, pools, study.limits, prepared.max_steps, study.seed)
        roles = Roles(study, prepared.splits, engine, closing)
        engine.env_model = roles.model(study.env.model, "environment") if study.env.model else None
        yield Workbench(prepared, engine, roles)
