"""What a benchmark declares: its settings, trials and stages."""
