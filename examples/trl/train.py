"""Rig `household` against SmolLM2, and train it there by GRPO, on the CPU.

pip install ".[trl]"
python examples/trl/train.py runs/trl [STEPS]
"""

import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig

from envharness import Setup, make
from envharness.adapters.curriculum import Curriculum
from envharness.adapters.trl import CurriculumTrainer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def warm_up(model, tokenizer, seeds):
    """So small a model never writes a usable action, so it first imitates one step each of a few training tasks."""
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    for seed in seeds:
        env = make("household")
        env.reset(seed=seed)
        *done, action = env.gold_solution()[: -1 if seed % 4 == 0 else None]
        text = Setup(env, done, narrate=True).reset(seed=seed).observation.text
        chat = [{"role": "user", "content": f"{text}\n\nAdmissible actions: " + "; ".join(env.admissible_actions())}]
        prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
        reply = tokenizer.encode(f"<action>{action}</action>{tokenizer.eos_token}")
        labels = [-100] * len(prompt) + reply
        model(torch.tensor([prompt + reply]), labels=torch.tensor([labels])).loss.backward()
        optimizer.step()
        optimizer.zero_grad()


if __name__ == "__main__":
    out, *steps = sys.argv[1:]
    model, tokenizer = (
        AutoModelForCausalLM.from_pretrained(MODEL, dtype="float32"),
        AutoTokenizer.from_pretrained(MODEL),
    )
    warm_up(model, tokenizer, range(16))
    args = GRPOConfig(
        out,
        max_steps=int(steps[0]) if steps else 4,
        num_generations=8,
        per_device_train_batch_size=2,
        gradient_accumulation_steps=4,
        max_completion_length=256,
        learning_rate=1e-5,
        logging_steps=1,
        gradient_checkpointing=False,
        use_cpu=True,
        bf16=False,
    )
    curriculum = Curriculum(Path(__file__).with_name("household.yaml"))
    before = torch.nn.utils.parameters_to_vector(model.parameters()).detach()
    CurriculumTrainer(model, curriculum, args, rig_every=50, processing_class=tokenizer).train()
    changed = torch.nn.utils.parameters_to_vector(model.parameters()) != before
    print(f"Environments: {len(curriculum.environments)}. GRPO changed {changed.float().mean():.0%} of the weights.")
