"""One HTML page about a run or a store. The only plotting."""
