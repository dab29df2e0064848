"""One HTML page about a run or a store. No other package plots."""
