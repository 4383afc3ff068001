"""Runs untrusted code with no access to the user's files, variables, network or processes.

`access` says what one worker may use. Docker and Apptainer enforce that themselves. On `host` and
in a `prefix`, `local` starts the worker in namespaces (`first_process`), or else under Landlock
and seccomp (`restricted`).
"""
