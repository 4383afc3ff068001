// Switches CUPTI on within any CUDA program, and writes its records to a file for cupti_records.py to read.
// The CUDA driver loads this library, and calls InitializeInjection, if CUDA_INJECTION64_PATH names it.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// cupti_records.py defines RECORD_BYTES, NAME_OFFSET, KERNEL and KINDS. These spare us CUPTI's headers.
int cuptiActivityRegisterCallbacks(void *, void *), cuptiActivityEnable(int), cuptiActivityFlushAll(int);
int cuptiActivityGetNextRecord(char *, size_t, char **);

enum { BUFFER_BYTES = 1 << 23, FLUSH_FORCED = 1 };
static FILE *output;

static void lend(char **buffer, size_t *size, size_t *most_records) {
  *buffer = malloc(BUFFER_BYTES + RECORD_BYTES);
  *size = BUFFER_BYTES;
  *most_records = 0;
}

// Each record is followed by its kernel's name, if it has one, and by a zero byte.
static void take_back(void *context, uint32_t stream, char *buffer, size_t size, size_t used) {
  flockfile(output);
  for (char *record = NULL; !cuptiActivityGetNextRecord(buffer, used, &record);) {
    const char *name = *(uint32_t *)record == KERNEL ? *(char **)(record + NAME_OFFSET) : "";
    fwrite(record, RECORD_BYTES, 1, output);
    fwrite(name, strlen(name) + 1, 1, output);
  }
  fflush(output);
  funlockfile(output);
  free(buffer);
}

// A record of kind 0 shows that the file is whole.
static void finish(void) {
  static const char last[RECORD_BYTES + 1];
  if (!cuptiActivityFlushAll(FLUSH_FORCED)) fwrite(last, sizeof last, 1, output);
  fflush(output);
}

int InitializeInjection(void) {
  char path[4096];
  snprintf(path, sizeof path, "%s/XXXXXX", getenv("PROVENBENCH_CUPTI_FOLDER"));
  if (!(output = fdopen(mkstemp(path), "w"))) return 1;
  int kinds[] = {KINDS}, failed = cuptiActivityRegisterCallbacks(lend, take_back);
  for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) failed |= cuptiActivityEnable(kinds[i]);
  if (!failed) atexit(finish);
  return 1;
}
