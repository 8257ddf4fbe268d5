"""The parts of benchmarks/surgery."""
