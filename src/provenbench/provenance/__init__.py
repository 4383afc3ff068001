"""Facts about the hardware, drivers and software, and the key that they make."""
