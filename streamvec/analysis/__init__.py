"""What is learnt from finished vectors: scores, comparisons, costs and the report."""
