env:
  name: $name
  options: $options

tasks: {train: 20, test: 40}   # counts, lists of ids, or all

policy:
  model: null                  # openai/…, anthropic/…, gemini/…, vertex_ai/…, inbox, linear or file.py:Class
                               # null takes $$MODEL, or else linear, which needs no key
  base_url: null               # any Chat Completions server, with model: openai/NAME
  max_steps: $max_steps
  action_format: tools         # or text, for models that cannot call tools

designer:
  model: null                  # null takes $$MODEL, or else the policy's model; for linear, search
  instructions: ""             # what to aim at, in your own words
  candidates: null             # a JSON Lines file to try in place of a designer

objective: {success_band: [0.2, 0.8]}
rollouts: {observe: 5, validate: 12, attempts: 5, evaluate: 3}
limits: {concurrency: 64, max_tokens: null, max_cost: null}   # max_cost is in US dollars
seed: 0
