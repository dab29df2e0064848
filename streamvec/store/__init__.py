"""The LMDB store: its format, its writer and its queries. It needs nothing of the trainer."""
