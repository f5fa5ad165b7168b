"""Making and pulling images."""
