/* ranks HOW FOLDER: rank 0 prints what it gathers from every rank, and the sum of 1..N as a time.
 * Each rank leaves a file NODE-PID in FOLDER, if that exists. HOW says what the last rank does. */
#define _GNU_SOURCE
#include <mpi.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *variable(const char *name) { return getenv(name) ? getenv(name) : "-"; }

int main(int argc, char **argv) {
    char mine[64], all[64][64], path[4096];
    int rank, size, sum;
    cpu_set_t cpus;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    snprintf(path, sizeof path, "%s/%s-%d", argv[2], variable("SLURMD_NODENAME"), getpid());
    if (!access(argv[2], W_OK)) fclose(fopen(path, "w"));
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == size - 1) {
        if (!strcmp(argv[1], "exits")) exit(3);
        if (!strcmp(argv[1], "aborts")) MPI_Abort(MPI_COMM_WORLD, 4);
        if (!strcmp(argv[1], "crashes")) raise(SIGUSR2);
        if (!strcmp(argv[1], "hangs")) pause();
        snprintf(path, sizeof path, "%s.input", argv[2]); /* only this rank reads the file */
        if (!access(path, R_OK)) fclose(fopen(path, "r"));
    } else if (!strcmp(argv[1], "hangs")) {
        pause(); /* a waiting rank would spin */
    }
    sched_getaffinity(0, sizeof cpus, &cpus);
    snprintf(mine, sizeof mine, "%s,%s,%s,%s,%d", variable("SLURMD_NODENAME"), variable("OF_TARGET"),
             variable("OF_WORKLOAD"), variable("OMP_NUM_THREADS"), CPU_COUNT(&cpus));
    MPI_Gather(mine, sizeof mine, MPI_CHAR, all, sizeof mine, MPI_CHAR, 0, MPI_COMM_WORLD);
    int number = rank + 1;
    MPI_Allreduce(&number, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    for (int other = 0; !rank && other < size; other++) printf("%s ", all[other]);
    if (!rank) printf("took %d ms\n", sum);
    return MPI_Finalize();
}
