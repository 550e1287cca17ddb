# SmolLM3-3B learns a prompt on the two shortest kinds of helpdesk ticket. docs/results.md has the outcome.
#
#   envharness stress benchmarks/smollm3.yaml --out runs/smollm3
#   envharness run benchmarks/smollm3.yaml --out runs/smollm3      # and answer `envharness inbox runs/smollm3`
env: helpdesk
tasks:  # `track` and `goodwill` in turn
  train: [
    helpdesk-train-0, helpdesk-train-1, helpdesk-train-7, helpdesk-train-8, helpdesk-train-14, helpdesk-train-15,
    helpdesk-train-21, helpdesk-train-22,
  ]
  validation: [
    helpdesk-train-28, helpdesk-train-29, helpdesk-train-35, helpdesk-train-36,
  ]
  test: [
    helpdesk-test-3, helpdesk-test-4, helpdesk-test-10, helpdesk-test-11, helpdesk-test-17, helpdesk-test-18,
    helpdesk-test-24, helpdesk-test-25, helpdesk-test-31, helpdesk-test-32, helpdesk-test-38, helpdesk-test-39,
    helpdesk-test-45, helpdesk-test-46, helpdesk-test-52, helpdesk-test-53, helpdesk-test-59, helpdesk-test-60,
    helpdesk-test-66, helpdesk-test-67, helpdesk-test-73, helpdesk-test-74, helpdesk-test-80, helpdesk-test-81,
    helpdesk-test-87, helpdesk-test-88, helpdesk-test-94, helpdesk-test-95, helpdesk-test-101, helpdesk-test-102,
  ]
policy:
  model: openai/smollm3
  base_url: http://127.0.0.1:11500/v1
  temperature: 0.6
  extra_body: {max_tokens: 64, stop: [". ", "\n\n"]}  # one sentence, since a CPU writes slowly
  max_steps: 5
  system_prompt: >-
    You work at a help desk. Do what the ticket asks with the tools. Then answer in one sentence of under 12 words.
designer: {model: inbox}
learner: {name: prompt, model: inbox, prompt: {episodes: 84, max_chars: 600}}
curriculum: fixed
conditions: timeouts
rollouts: {observe: 2, evaluate: 1}
comparison: {arms: [original], repeats: 1, curve: 0}
limits: {concurrency: 1}  # so that the server's one prefix cache serves each episode
seed: 1
