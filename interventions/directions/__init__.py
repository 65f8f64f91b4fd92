"""Directions: how they are made, audited and stored."""
