"""Runs `provenbench checkup`: finds the devices, and measures a study of them."""
