"""A language model as the designer."""

import json
from dataclasses import dataclass
from typing import Any

from envharness.core.data import shorten
from envharness.core.registry import layers
from envharness.core.templates import render
from envharness.core.tools import action_text, sole_argument
from envharness.layers._ready import ReadyLayer
from envharness.models.protocol import ContextOverflow, Message, Model, Reply, Request, RequestRefused
from envharness.rigger.candidate import READY_LAYERS, Candidate
from envharness.rigger.designers import Case, Unreadable, Withdrawal
from envharness.rigger.designers.brief import Brief, brief_of
from envharness.rigger.designers.replies import read_candidate, read_diagnosis
from envharness.rigger.objectives import Objective
from envharness.rigger.settings import DesignerSettings
from envharness.rigger.transcripts import transcripts
from envharness.rollout.engine import Engine
from envharness.sandbox.hooks import LIMITS
from envharness.sandbox.source import DIALECT

_CHARS_PER_TOKEN = 3
_LEAST_TRANSCRIPT_CHARS = 1000


@dataclass(frozen=True)
class ModelDesigner:
    model: Model
    settings: DesignerSettings
    objective: Objective
    engine: Engine
    policy_reads: bool
    paid = True
    refines = True

    async def diagnose(self, case: Case) -> tuple[str, str]:
        try:
            return read_diagnosis(await self._ask("diagnose", case), case.counts.weakness())
        except (ContextOverflow, RequestRefused):
            return case.counts.weakness(), ""

    async def write(self, case: Case) -> Candidate | Withdrawal | Unreadable:
        brief = await brief_of(self.engine, case.result.task)
        try:
            partners = [(partner, await brief_of(self.engine, partner.task)) for partner in case.partners]
            reply = await self._ask("write", case, lessons=await case.lessons(), partners=partners)
        except (ContextOverflow, RequestRefused) as error:
            return Withdrawal(f"The designer's model refused the prompt: {error}")
        return read_candidate(reply, brief.tools, [partner.task for partner in case.partners])

    async def _ask(self, step: str, case: Case, **more: Any) -> Reply:
        brief = await brief_of(self.engine, case.result.task)
        variables = {**self._variables(case, brief), **more}
        system = render(__package__, f"{step}_system", **variables)
        frame = render(__package__, step, **variables, observed="", latest="")
        room = max(self.settings.context_tokens * _CHARS_PER_TOKEN - len(system) - len(frame), _LEAST_TRANSCRIPT_CHARS)
        sample = f"{case.result.label}/{case.result.task.id}/{len(case.result.attempts)}"
        while True:
            for_latest = room // 2 if case.latest else 0
            observed, latest = transcripts(case.observed, room - for_latest), transcripts(case.latest, for_latest)
            prompt = render(__package__, step, **variables, observed=observed, latest=latest)
            try:
                reply = await self.model.complete(
                    Request([Message("system", system), Message("user", prompt)], (), sample)
                )
            except ContextOverflow:
                if room <= _LEAST_TRANSCRIPT_CHARS:
                    raise
                room = min(room, len(observed) + len(latest)) // 2
                continue
            case.result.spend.tokens += reply.usage.input + reply.usage.output
            case.result.spend.cost += reply.usage.cost or 0.0
            return reply

    def _variables(self, case: Case, brief: Brief) -> dict[str, Any]:
        def as_written(candidate: Candidate) -> str:
            actions = "\n".join(action_text(action, brief.tools) for action in candidate.in_env_actions)
            parts = {"change": candidate.change, "setup": actions, "narrate": "yes" if candidate.narrate else ""}
            parts["rules"] = candidate.rules_code
            parts["layers"] = json.dumps(candidate.ready_layers) if candidate.ready_layers else ""
            if chain := candidate.chain:
                written = chain.model_dump(exclude_defaults=True) | {"partners": [task.id for task in chain.partners]}
                parts["chain"] = json.dumps(written)
            return "\n".join(f"<{name}>\n{shorten(text, 3000)}\n</{name}>" for name, text in parts.items() if text)

        sent = next((step.action for episode in case.observed for step in episode.steps if step.action), None)
        return {
            "result": case.result,
            "earlier": case.earlier,
            "brief": brief,
            "policy_reads": self.policy_reads,
            "argument": sole_argument(brief.tools),
            "example_action": shorten(json.dumps(sent), 300) if sent else "",
            "objective": self.objective.describe(),
            "instructions": self.settings.instructions.strip(),
            "max_steps": self.engine.max_steps,
            "sandbox": f"{DIALECT} {LIMITS}",
            "as_written": as_written,
            "chains": self.settings.chains,
            "ready_layers": [_described(name) for name in READY_LAYERS if self._is_on_offer(name, brief)],
            "shorten": shorten,
        }

    def _is_on_offer(self, layer: str, brief: Brief) -> bool:
        if layer == "sequel":
            return bool(self.settings.chains and brief.further_goals)
        if layer == "second_agent":
            return brief.admissible is not None or self.engine.env_model is not None
        return self.policy_reads or layer != "hints"


def _described(name: str) -> str:
    layer = layers.resolve(name)
    if not issubclass(layer, ReadyLayer):
        return f"`{name}`: Caps the steps of the whole episode, a chain's parts together. Setting: max_steps."
    fields = layer.settings_type.model_fields.items()
    settings = "; ".join(f"{key} ({field.description})" for key, field in fields if field.description)
    return f"`{name}`: {layer.__doc__} Settings: {settings}."
