"""The routines of CLBlast's benchmark suites, on square matrices, with alpha and beta of 2."""
