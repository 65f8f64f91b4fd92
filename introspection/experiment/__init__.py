"""Your own experiment from one function, and grading its free text with a model or after the run."""
