"""The eight benchdnn harnesses of the Phoronix Test Suite's profile, on oneDNN's C interface."""
