"""The measurements behind `benchmarks/speed`."""
