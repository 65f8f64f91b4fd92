"""Change and read a language model."""
