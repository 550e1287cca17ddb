# Every model is named, so that $MODEL cannot turn the demo into a paid run.
env: household
tasks: {train: 24, test: 48}
policy: {model: linear, warm_start: 12}
designer: {model: search}
learner: {grpo: {steps: 8000}}
rollouts: {evaluate: 1}
comparison: {repeats: 3, curve: 0}
