"""One self-contained HTML file about a take or a dataset."""
