"""One module or package per environment. The bridge registered as NAME lives in `envharness.bridges.NAME`."""
