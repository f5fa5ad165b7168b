"""`bisect`: the first commit between two that has a given failure."""
