"""The erasure report: its facts, its page and its signature. Nothing here imports torch."""
