"""Turns profiles into the time of each function or kernel, and finds what differs between sides."""
