"""The forms that a report takes: terminal, data frame, page, figures and folder."""
