# What train.py trains on. See docs/training.md.
env: household
tasks: {train: [household-222, household-325], test: 4}
policy: {model: linear, max_steps: 1, max_output_tokens: 24}   # `model` gives way to the one in training
designer: {model: search}
rollouts: {observe: 2, validate: 8, attempts: 4, stopping: fixed, audit: 0}
objective: {success_band: [0.1, 0.9]}
learner: {grpo: {original_share: 0}}
