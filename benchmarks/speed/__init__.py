"""The toolkit, timed side by side with what a good engineer writes by hand."""
