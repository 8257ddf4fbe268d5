"""What tells an operator how the coordinator is: health, metrics and the webhook."""
