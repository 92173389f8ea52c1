"""Argument checks, type aliases, the wording of messages, and optional imports."""
