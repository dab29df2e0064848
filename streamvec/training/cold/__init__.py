"""The words that the budget has no room for. They are fitted after the run, each to its own uses in the text."""
