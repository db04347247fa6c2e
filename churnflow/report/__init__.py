"""Figures, the HTML page and the Markdown summary."""
