"""Profiles the sides of `explain` in turns, through the one engine. Nothing is stored."""
