# What agent.py is diagnosed on. See docs/serving.md.
env: household
tasks: {train: 2, test: 2}
policy: {max_steps: 10}
rollouts: {observe: 3}
