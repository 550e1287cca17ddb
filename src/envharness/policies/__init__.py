"""Turning observations into actions."""
