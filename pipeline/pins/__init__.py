"""Pins: reading them from any file that holds some, checking them, and moving them."""
