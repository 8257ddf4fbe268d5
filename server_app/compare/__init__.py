"""The `compare` operation: every method on a disposable copy of one trained workspace."""
