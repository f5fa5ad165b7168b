"""Patch queues: applying them, and the `patches` commands."""
