"""Many runs in one SQLite file: since when a test has failed, which tests are flaky, and what got slower."""
