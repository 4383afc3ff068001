"""A study and its evidence as one zip file that a stranger can verify and reproduce."""
