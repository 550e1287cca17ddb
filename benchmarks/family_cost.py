"""What a usable environment costs with families, against `preset: paper`, on 100 tasks of `household`.

    python benchmarks/family_cost.py

The policy is `linear`. The designer is a scripted stand-in for a language model, on loopback, which counts a token for
four characters. It has the same two ideas in both ways of working: to ease a task it fetches the thing, and to harden
one it caps the steps. So this measures the method's overhead, and nothing of a real model's skill.
"""

import json
import re
import sys
import tempfile
from collections import Counter
from pathlib import Path

from envharness import Study, run_status, run_study
from envharness.analysis.statistics import wilson
from envharness.rigger.audit import summarize

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from standins.chat import ChatServer

SEEDS = range(8, 18)
"""Not those on which the validation of variants was tuned."""
FETCH = """
def choose(env_state, admissible, done):
    for place, things in env_state.contents.items():
        for thing in things:
            if thing.startswith(env_state.goal_object + " ") and len(done) < 5 - LEVEL:
                wanted = ["take " + thing + " from " + place, "open " + place, "go to " + place]
                return None if env_state.holding else [one for one in wanted if one in admissible][0]
"""
FAMILIES = {
    "finding": f"<setup>{FETCH}</setup><narrate>yes</narrate>",
    "dawdling": '<layers>{"budget": {"max_steps": {"from": 28, "to": 10}}}</layers>',
}


def candidate(prompt: str) -> str:
    """Bisects between the attempts that were too hard and those that were too easy."""
    shift = prompt.count("Too easy") - prompt.count("Too hard")
    if "Make the unchanged task harder" in prompt:
        lengths = sorted(map(int, re.search(r"Wins took ([\d, ]+) steps", prompt)[1].split(",")))
        return f'<layers>{{"budget": {{"max_steps": {max(lengths[len(lengths) // 2] - 2 * shift, 2)}}}}}</layers>'
    state = json.loads(re.search(r"env_state at the start: (.*)", prompt)[1])
    place, thing = next(
        (p, t) for p, things in state["contents"].items() for t in things if t.startswith(f"{state['goal_object']} ")
    )
    actions = [f"go to {place}", *[f"open {place}"] * (place in state["closed"]), f"take {thing} from {place}"]
    return "<setup>{}</setup><narrate>yes</narrate>".format("\n".join(actions[: max(2 - shift, 1)]))


def design(request: dict) -> str:
    system, prompt = (message["content"] for message in request["messages"])
    if "<what>" in system:
        rows = re.findall(r"^(\d+)\. \S+ won (\d+)/(\d+)", prompt, re.MULTILINE)
        tasks = {
            "finding": [n for n, won, _ in rows if won == "0"],
            "dawdling": [n for n, won, of in rows if won == of],
        }
        return "".join(
            f"<weakness><name>{name}</name><what>{name}</what><tasks>{ids}</tasks></weakness>"
            for name, ids in tasks.items()
        )
    if "<family>" in system:
        return f"<family>{FAMILIES[re.search(r'for this weakness: ([a-z]+)', prompt)[1]]}</family>"
    return (
        f"<candidate>{candidate(prompt)}</candidate>" if "<candidate>" in system else "<weakness>It is weak.</weakness>"
    )


def measure(**sections: object) -> Counter:
    def counted(request: dict) -> str:
        reply = design(request)
        server.usage = sum(len(message["content"]) for message in request["messages"]) // 4, len(reply) // 4
        return reply

    with ChatServer(counted) as server, tempfile.TemporaryDirectory() as folder:
        designer = {
            "model": "openai/scripted",
            "base_url": server.base_url,
            "chains": False,
            **sections.pop("designer", {}),
        }
        sections["rollouts"] = {"audit_tasks": 100}
        study = Study(env="household", tasks={"train": 100}, policy="linear", designer=designer, **sections)
        result = run_study(study, folder, "rig")
        summary, used = summarize(result.tasks), run_status(folder)["tokens"]
    return Counter(
        rollouts=summary.spend.rollouts + result.across.spend.rollouts,
        tokens=used["input"] + used["output"],
        accepted=summary.accepted,
        audited=summary.accepted_audited,
        in_band=summary.accepted_in_band,
    )


def main() -> None:
    ways = {"`preset: paper`": {"preset": "paper"}, "`writes: families`": {"designer": {"writes": "families"}}}
    runs = {name: [measure(seed=seed, **way) for seed in SEEDS] for name, way in ways.items()}
    paper = sum(runs["`preset: paper`"], Counter())
    print("| Way | Designer's tokens | Ratio | Rollouts | Ratio | Rollouts by seed | Accepted | Audited in band |")
    print("|---|---|---|---|---|---|---|---|")
    for name, found in runs.items():
        total = sum(found, Counter())
        each = {cost: total[cost] / total["accepted"] for cost in ("tokens", "rollouts")}
        costs = [f"{one:,.1f} | {one * paper['accepted'] / paper[cost]:.2f}" for cost, one in each.items()]
        by_seed = ", ".join(f"{one['rollouts'] / one['accepted']:.1f}" for one in found)
        low, high = wilson(total["in_band"], total["audited"])
        band = f"{total['in_band'] / total['audited']:.0%} ({low:.0%} to {high:.0%})"
        print(f"| {name} | {' | '.join(costs)} | {by_seed} | {total['accepted']} | {band} |")


if __name__ == "__main__":
    main()
