"""How the policy learns from environments: skills, or GRPO."""
