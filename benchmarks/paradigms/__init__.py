"""The field's most-run experiments, built from the public API alone, with the comparators that they lack."""
