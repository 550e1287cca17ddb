"""Loopback servers that stand in for model providers."""
