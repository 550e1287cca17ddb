"""What the adapters for trainers of language models share."""
