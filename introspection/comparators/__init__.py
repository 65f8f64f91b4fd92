"""The outside readers that a model has to beat."""
