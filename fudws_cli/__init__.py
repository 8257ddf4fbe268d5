"""The `fudws` command. Commands import what is heavy inside their bodies, so it starts fast."""
