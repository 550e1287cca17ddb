"""What other frameworks see: trainers, Gymnasium, OpenEnv and MCP."""
