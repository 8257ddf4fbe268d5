"""One seed's work: its images, workspaces and runs, each kept until something changes."""
