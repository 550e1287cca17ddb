"""A one-method model protocol, providers, retries, and token and cost counts."""
