/* Heat flow in a rectangle, by a five-point stencil, on MPI ranks with OpenMP threads.
 *
 *   heat ROWS STEPS
 *
 * The grid starts as one sine wave, which each step multiplies by a known factor. So every cell has
 * an exact answer, and a lost row or a missed exchange between ranks shows as a large error.
 */
#include <math.h>
#include <mpi.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { COLUMNS = 1024, WIDTH = COLUMNS + 2, WAVES = 7 };
static const double RATE = 0.2, TOLERANCE = 1e-10;

static double angle(long cells) { return WAVES * M_PI / (cells + 1); }

static double wave(long row, long rows, int column) {
    return sin(angle(rows) * row) * sin(angle(COLUMNS) * column);
}

/* Rows 0 and `rows` + 1 hold the neighbours' edges, or zeros at the rectangle's border. */
static void exchange_edges(double *grid, long rows, int above, int below) {
    MPI_Sendrecv(grid + WIDTH, WIDTH, MPI_DOUBLE, above, 0, grid + (rows + 1) * WIDTH, WIDTH,
                 MPI_DOUBLE, below, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(grid + rows * WIDTH, WIDTH, MPI_DOUBLE, below, 1, grid, WIDTH, MPI_DOUBLE, above, 1,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void step(const double *restrict old, double *restrict new, long rows) {
#pragma omp parallel for schedule(static)
    for (long row = 1; row <= rows; row++)
        for (long i = row * WIDTH + 1; i <= row * WIDTH + COLUMNS; i++)
            new[i] = (1 - 4 * RATE) * old[i] +
                     RATE * (old[i - 1] + old[i + 1] + old[i - WIDTH] + old[i + WIDTH]);
}

int main(int argc, char **argv) {
    int provided, rank, ranks, threads = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    long all_rows = argc == 3 ? atol(argv[1]) : 0, steps = argc == 3 ? atol(argv[2]) : 0;
    if (all_rows < ranks || steps < 1) {
        fprintf(stderr, "usage: heat ROWS STEPS, with at least one row for each rank\n");
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    long before = all_rows * rank / ranks, rows = all_rows * (rank + 1) / ranks - before;
    int above = rank ? rank - 1 : MPI_PROC_NULL, below = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
    double *old = calloc((rows + 2) * WIDTH, sizeof *old);
    double *new = calloc((rows + 2) * WIDTH, sizeof *new);
    if (!old || !new) MPI_Abort(MPI_COMM_WORLD, 3);

#pragma omp parallel reduction(+ : threads)
    threads++;
    /* Each thread touches its rows first, so that they lie in the memory nearest to it. */
#pragma omp parallel for schedule(static)
    for (long row = 1; row <= rows; row++)
        for (int column = 1; column <= COLUMNS; column++)
            old[row * WIDTH + column] = new[row * WIDTH + column] =
                wave(before + row, all_rows, column);

    MPI_Barrier(MPI_COMM_WORLD);
    double start_s = MPI_Wtime();
    for (long n = 0; n < steps; n++) {
        exchange_edges(old, rows, above, below);
        step(old, new, rows);
        double *spare = old;
        old = new;
        new = spare;
    }
    MPI_Barrier(MPI_COMM_WORLD);
    double elapsed_s = MPI_Wtime() - start_s;

    double decay = pow(1 - 2 * RATE * (2 - cos(angle(all_rows)) - cos(angle(COLUMNS))), steps);
    long right = 0, all_right;
#pragma omp parallel for reduction(+ : right)
    for (long row = 1; row <= rows; row++)
        for (int column = 1; column <= COLUMNS; column++) {
            double exact = decay * wave(before + row, all_rows, column);
            right += fabs(old[row * WIDTH + column] - exact) <= TOLERANCE * decay;
        }
    MPI_Reduce(&right, &all_right, 1, MPI_LONG, MPI_SUM, 0, MPI_COMM_WORLD);
    if (!rank)
        printf("ranks %d, threads %d, wrong cells %ld\ntook %.3f ms\n", ranks, threads,
               all_rows * COLUMNS - all_right, elapsed_s * 1e3);
    return MPI_Finalize();
}
