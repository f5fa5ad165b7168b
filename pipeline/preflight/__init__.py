"""Says whether a build will compile and link: stale objects are compiled, and the rest have stubs."""
