"""Studies, splits and statistics."""
