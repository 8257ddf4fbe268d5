"""What a hospital runs: its key, its checks, and the processes that answer the coordinator."""
