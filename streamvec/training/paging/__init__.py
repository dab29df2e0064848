"""Where the rows are: the hot ones in memory, and the cold ones on disk between the rounds that need them."""
