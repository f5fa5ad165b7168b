"""Fetches sources from git, archives and GitHub, as git trees."""
