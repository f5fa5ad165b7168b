"""Lists what a build compiled and linked, and finds what of that a change makes stale."""
