"""Lists, selects and reads the benchmarks of a program that uses nvbench."""

from provenbench.measure.suites.gbench import GoogleBenchmark


class Nvbench(GoogleBenchmark):
    pass
