/* Compress a file at a fast and at a high level, decompress it each time, and print the result. */
#include <string.h>

#include "lz4frame.h"
#include "read_file.h"

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    size_t size;
    char *text = read_file(argv[1], &size), *restored = malloc(size);
    LZ4F_preferences_t preferences = LZ4F_INIT_PREFERENCES;
    preferences.frameInfo.blockMode = LZ4F_blockIndependent;
    preferences.frameInfo.contentChecksumFlag = LZ4F_contentChecksumEnabled;
    size_t capacity = LZ4F_compressFrameBound(size, &preferences);
    char *frame = malloc(capacity);
    LZ4F_dctx *context;
    if (LZ4F_isError(LZ4F_createDecompressionContext(&context, LZ4F_VERSION))) return 1;
    for (int round = 0; round < 8; round++) {
        preferences.compressionLevel = round ? 1 : 3;
        size_t compressed = LZ4F_compressFrame(frame, capacity, text, size, &preferences);
        if (LZ4F_isError(compressed) || compressed >= size) return 1;
        size_t written = size;
        if (LZ4F_decompress(context, restored, &written, frame, &compressed, NULL)) return 1;
        if (written != size || memcmp(restored, text, size)) return 1;
    }
    return fwrite(restored, 1, size, stdout) != size;
}
