/* Sorts PERCENT arrays of random numbers. */
#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 2000 };

static int ascending(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

int main(void) {
    static int values[COUNT];
    for (int round = 0; round < PERCENT; round++) {
        for (int i = 0; i < COUNT; i++) values[i] = rand() % 1000000;
        qsort(values, COUNT, sizeof *values, ascending);
        for (int i = 1; i < COUNT; i++)
            if (values[i - 1] > values[i]) return 1;
    }
    puts("sorted");
}
