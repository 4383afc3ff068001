"""Results as charts, which seaborn and the page both draw."""
