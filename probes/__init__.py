"""Read labels from activations."""
