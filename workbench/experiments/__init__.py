"""The experiments. Each runs a model and returns a `Run`."""
