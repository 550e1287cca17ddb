"""Playing episodes: the loop, workers and backends."""
