# Strong and weak scaling of a stencil, over OpenMP threads and MPI ranks, under GCC and Clang.
# About 3 minutes on two cores. Counts above your cores run too, and are marked `oversubscribed`.
targets:
  gcc: {environment: mpich}
  clang: {environment: mpich-clang}

protocol:
  processes: {min: 6, max: 8}

workloads:
  strong-threads: &heat
    build:
      source: heat
      command: mpicc -O3 -fopenmp -o heat heat.c -lm
    command: "{build}/heat {rows} 200"
    ranks: "{ranks}"
    env: {OMP_NUM_THREADS: "{threads}"}
    metric: {pattern: 'took (\S+) ms', unit: ms}
    check: {stdout: 'ranks {ranks}, threads {threads}, wrong cells 0'}
    axes: {threads: [1, 2, 4], ranks: 1, rows: 1024}
    scaling: {axis: threads, kind: strong}

  strong-ranks:
    <<: *heat
    axes: {ranks: [1, 2, 4], threads: 1, rows: 1024}
    scaling: {axis: ranks, kind: strong}

  weak-threads:
    <<: *heat
    axes: {ranks: 1}
    cases: [{threads: 1, rows: 512}, {threads: 2, rows: 1024}, {threads: 4, rows: 2048}]
    scaling: {axis: threads, kind: weak}

  weak-ranks:
    <<: *heat
    axes: {threads: 1}
    cases: [{ranks: 1, rows: 512}, {ranks: 2, rows: 1024}, {ranks: 4, rows: 2048}]
    scaling: {axis: ranks, kind: weak}
