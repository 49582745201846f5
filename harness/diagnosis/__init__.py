"""From a failed job to its cause: what it needs, where it goes wrong, and the smallest job that shows it."""
