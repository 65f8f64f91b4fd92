"""Loading a model, finding its parts, and talking to nnsight."""
