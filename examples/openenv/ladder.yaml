# Rig the OpenEnv server in ladder_server.py. See docs/serving.md.
#
#   pip install ".[openenv]"
#   envharness rig examples/openenv/ladder.yaml --out runs/ladder
env:
  name: openenv
  options:
    url: http://127.0.0.1:8000
    success: {final_reward: 1}
    goal: Climb to the top of the ladder.
    show: text
    actions: moves
    sessions: 8
tasks: {train: 4, test: 10}
policy: {max_steps: 12}
