"""One file per layer. The layer registered as NAME lives in `envharness.layers.NAME`."""
