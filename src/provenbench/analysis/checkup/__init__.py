"""Judges the records of `checkup`: is each device sound, and as fast as it should be?"""
