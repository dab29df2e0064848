"""Commands made of several steps, or that span corpora, runs and stores."""
