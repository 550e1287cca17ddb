"""Rig `household` against SmolLM2, and train it there by GRPO, on the CPU.

pip install ".[trl]"
python examples/trl/train.py runs/trl [STEPS]
"""

import sys
from pathlib import Path

from trl import GRPOConfig

from envharness.adapters.curriculum import Curriculum
from envharness.adapters.trl import CurriculumTrainer

if __name__ == "__main__":
    out, *steps = sys.argv[1:]
    args = GRPOConfig(
        out,
        max_steps=int(steps[0]) if steps else 2,
        num_generations=8,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=4,
        max_completion_length=256,
        temperature=0.7,
        learning_rate=1e-5,
        logging_steps=1,
        use_cpu=True,
        bf16=False,
    )
    curriculum = Curriculum(Path(__file__).with_name("household.yaml"))
    trainer = CurriculumTrainer("HuggingFaceTB/SmolLM2-135M-Instruct", curriculum, args, rig_every=50)
    trainer.train()
