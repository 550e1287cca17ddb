"""Does practice in rigged ALFWorld games help on untouched ones? `linear` and GRPO, at equal environment steps.

    python benchmarks/transfer.py --out runs/transfer

Needs the alfworld extra and ALFWORLD_DATA. Repeating the command resumes it.
"""

import argparse

from envharness import Study, run_study
from envharness.cli.comparison_tables import show_comparison

TRAINING_GAMES = 50
STEPS = 100_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", required=True)
    parser.add_argument("--seeds", type=int, default=5, help="independent runs of each arm")
    parser.add_argument("--workers", type=int, help="default: one for each core")
    arguments = parser.parse_args()
    study = {
        "env": "alfworld",
        "tasks": {"train": TRAINING_GAMES, "test": "all"},
        "policy": "linear",
        "designer": {"model": "search", "chains": False},
        "learner": {"grpo": {"steps": STEPS}},
        "rollouts": {"evaluate": 2},
        "limits": {"workers": arguments.workers},
        "comparison": {"arms": ["original", "in_band", "paced"], "repeats": arguments.seeds, "curve": 0},
    }
    comparison = run_study(Study.model_validate(study), arguments.out).comparison
    assert comparison
    show_comparison(comparison)
    for split in ("split seen", "split unseen"):
        print(f"\n{split}")
        for name, arm in comparison.arms.items():
            rate = arm.by_group[split]
            row = f"| `{name}` | {rate.mean:.1%} ({rate.low:.1%} to {rate.high:.1%}) |"
            if found := comparison.difference("rigged", name, split):
                gap = found.success
                row += f" {100 * gap.mean:+.1f} ({100 * gap.low:+.1f} to {100 * gap.high:+.1f}) |"
            print(row)


if __name__ == "__main__":
    main()
