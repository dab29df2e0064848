"""The rules that train each model, one in a file. `rule.py` says what the trainer asks of one."""
