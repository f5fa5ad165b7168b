"""`init`: a first matrix and workflow for a CMake project or a torch extension."""
