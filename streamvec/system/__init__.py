"""What the operating system provides: its limits, signals, processes, locks, and files that survive a kill."""
