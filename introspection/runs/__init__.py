"""Running a benchmark into a folder, and reading that folder back."""
