/* Parse a YAML file, and print it again through the emitter. */
#include "read_file.h"
#include "yaml.h"

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    size_t size;
    char *text = read_file(argv[1], &size);
    yaml_parser_t parser;
    yaml_emitter_t emitter;
    if (!yaml_parser_initialize(&parser) || !yaml_emitter_initialize(&emitter)) return 1;
    yaml_parser_set_input_string(&parser, (unsigned char *)text, size);
    yaml_emitter_set_output_file(&emitter, stdout);
    yaml_emitter_set_width(&emitter, -1);
    for (int ended = 0; !ended;) {
        yaml_event_t event;
        if (!yaml_parser_parse(&parser, &event)) return 1;
        ended = event.type == YAML_STREAM_END_EVENT;
        if (!yaml_emitter_emit(&emitter, &event)) return 1;
    }
    return 0;
}
