"""The `fudws` command: arguments and printing. What is heavy is imported inside each command."""
