"""The operating system: its limits and calls, signals and forks."""
