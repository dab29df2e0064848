"""`--init-from`: a new run that starts from a copy of the rows of a finished one."""
