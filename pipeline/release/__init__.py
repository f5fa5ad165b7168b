"""`release`: the wheels, pip indexes, checksums and notes of a run that passed its gate."""
