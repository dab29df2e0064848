"""Each model in a file: its options, and the rule that trains it. `rule.py` says what the trainer asks of a rule."""
