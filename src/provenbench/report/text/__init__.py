"""Results as text: tables and sentences for the terminal, Markdown and LaTeX."""
