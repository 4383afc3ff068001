"""The shipped compilers build ordinary projects, with no flags or variables from the user."""

import json

import pytest
from studies import TOOK, by, passed

from provenbench.files.shipped import ROOT

pytestmark = pytest.mark.system

COMPILERS = ["gcc-12", "gcc-15", "clang"]
# Each program prints a number as its time: its compiler's major version, or a count of workers.
SOURCES = {
    "version.h": """
        #ifdef __clang__
        #define VERSION __clang_major__
        #else
        #define VERSION __GNUC__
        #endif
    """,
    "plain.c": """
        #include <stdio.h>
        #include "version.h"
        int main(void) { printf("took %d ms", VERSION); }
    """,
    "threads.cpp": """
        #include <iostream>
        #include "version.h"
        int main() {
            int threads = 0;
        #pragma omp parallel num_threads(3) reduction(+ : threads)
            threads++;
            std::cout << "took " << 100 * VERSION + threads << " ms";
        }
    """,
    "threads.f90": """
        use omp_lib
        integer :: threads = 0
        !$omp parallel num_threads(3) reduction(+ : threads)
        threads = threads + omp_get_thread_num()
        !$omp end parallel
        print '(a, i0, a)', "took ", threads, " ms"
        end
    """,
    "CMakeLists.txt": """
        cmake_minimum_required(VERSION 3.20)
        project(threads CXX)
        find_package(OpenMP REQUIRED)
        find_package(PkgConfig REQUIRED)
        pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
        add_executable(threads threads.cpp)
        target_link_libraries(threads OpenMP::OpenMP_CXX PkgConfig::ZSTD)
    """,
    "configure": """#!/bin/sh -e
        find . -name 'p*.c' | sed 's/.c$//' | grep plain | awk '{print "all: " $1}' > Makefile
        tar czf all.tgz Makefile && tar xzOf all.tgz | diff - Makefile
        make
    """,
    "kernel.cu": """
        #include <cstdio>
        #include <cublas_v2.h>
        __global__ void twice(float *x) { x[threadIdx.x] *= 2; }
        int main() {
            int cublas;
            cublasGetProperty(MAJOR_VERSION, &cublas);
            printf("took %d ms", 100 * __CUDACC_VER_MAJOR__ + cublas);
        }
    """,
}


def measured(study, environments, workloads):
    for name, text in SOURCES.items():
        study.write(f"src/{name}", text)
    for entry in workloads.values():
        entry["build"] = {"source": "src", "command": entry["build"]}
        entry |= {"metric": TOOK, "check": {"stdout": "took"}}
    targets = {name: {"environment": name, "runtime": "prefix"} for name in environments}
    rows = passed(study.configure(workloads, targets).measure())
    assert [record.about.get("unobserved") for record in study.records()] == [None] * len(rows)
    return {key: row["median"] for key, row in by(rows, "workload", "target").items()}


def test_one_config_builds_with_each_compiler(study):
    cmake = "sh -c 'cmake -G Ninja -B out && cmake --build out'"
    fortran = "gfortran -fopenmp threads.f90"
    workloads = {
        "make": {"build": "./configure", "command": "{build}/plain"},
        "cmake": {"build": cmake, "command": "{build}/out/threads"},
        "fortran": {"build": fortran, "command": "{build}/a.out", "targets": COMPILERS[:2]},
    }
    expected = {("fortran", name): 0 + 1 + 2 for name in COMPILERS[:2]}
    for name, version in zip(COMPILERS, (12, 15, 23), strict=True):
        expected |= {("make", name): version, ("cmake", name): 100 * version + 3}
    assert measured(study, COMPILERS, workloads) == expected


def test_nvcc_builds_a_program_that_loads_the_pinned_cublas(study):
    entry = {"build": "nvcc -arch=sm_90 kernel.cu -lcublas", "command": "{build}/a.out"}
    assert measured(study, ["cuda-13"], {"w": entry}) == {("w", "cuda-13"): 1313}


def test_adding_fortran_leaves_cc_to_clang(study):
    """The lock is that of `clang`, with the C compiler that `gfortran` brings along."""
    clang, gcc = (json.loads((ROOT / f"envs/{n}.lock").read_text()) for n in ("clang", "gcc-15"))
    packages = clang["platforms"]["linux-64"]["conda"]
    present = {package["name"] for package in packages}
    added = (p for p in gcc["platforms"]["linux-64"]["conda"] if p["name"] not in present)
    packages += [package for package in added if package["name"] in ("gcc", "gcc_impl_linux-64")]
    study.write("envs/both.lock", json.dumps(clang))
    study.write("envs/both.yaml", (ROOT / "envs/clang.yaml").read_text())
    entry = {"build": "cc plain.c", "command": "{build}/a.out"}
    assert measured(study, ["both"], {"w": entry}) == {("w", "both"): 23}
