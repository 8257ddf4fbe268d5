"""The parts of benchmarks/erasure."""
