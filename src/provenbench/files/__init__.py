"""Where provenbench keeps its files, and how it writes, locks and hashes them."""
