"""A federation on this machine: the ServerApp in one process, and silos in forks of it."""
