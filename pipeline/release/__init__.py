"""`release`: the wheels, checksums and notes of a run that passed its gate."""
