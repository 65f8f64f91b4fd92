"""Trials, pairing and verdicts."""
