"""The papers' baselines. `python -m baselines` trains one, as a process that can be measured from outside."""
