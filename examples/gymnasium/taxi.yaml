# Rig Gymnasium's Taxi. See docs/gymnasium.md.
#
#   pip install ".[gymnasium]"
#   envharness rig examples/gymnasium/taxi.yaml --out runs/taxi
env:
  name: gymnasium
  options:
    id: Taxi-v4
    success: {terminated: true}   # Taxi terminates only on a delivery
    goal: Drive to the passenger (blue), pick them up, and drop them off at the destination (magenta).
    actions: [south, north, east, west, pickup, dropoff]
tasks: {train: 6, test: 10}
policy: {max_steps: 30}
