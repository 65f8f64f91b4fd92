"""Files that users bring and keep: vectors, word lists and contrast sets. None of them can run code."""
