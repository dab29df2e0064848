"""One module for each model. `base` says what the engine asks of one."""
