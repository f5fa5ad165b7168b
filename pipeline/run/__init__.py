"""Commands that make, test, merge or judge a run."""
