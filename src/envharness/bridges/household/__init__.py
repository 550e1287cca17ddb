"""A procedural text world of household chores, with no dependencies."""

from envharness.bridges.household.bridge import Household

__all__ = ["Household"]
