"""From records to figures: statistics and table rows."""
