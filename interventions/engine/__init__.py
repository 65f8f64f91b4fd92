"""Runs many requests, computing each distinct state once.

A decoder's state at (layer, token) depends only on the tokens and edits at or before it. Requests become `rows`; `plan`
turns rows into trees, with no model in sight; `passes` runs those through nnsight; `scoring` and `generation` are what
users call.
"""
