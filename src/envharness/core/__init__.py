"""The types, the environment and layer classes, registries and checkpoints."""
