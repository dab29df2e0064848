"""The round loop of one machine, and when it saves and stops."""
