# Every model is named, so that $MODEL cannot turn the demo into a paid run.
env: household
tasks: {train: 18, test: 36}
policy: {model: linear}
designer: {model: search}
learner: {grpo: {steps: 7000}}
rollouts: {evaluate: 1}
comparison: {repeats: 3, curve: 0}
