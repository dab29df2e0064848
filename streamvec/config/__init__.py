"""What a user may choose, with the defaults and the checks. It imports nothing heavy, so `--help` can show them."""
