"""Runs other people's code with no access to the user's files, variables, network or processes.

`access` says what one worker may use. Docker and Apptainer enforce that themselves. On `host` and
in a `prefix`, `namespaces` does.
"""
