/* Print a Markdown file as HTML. */
#include "cmark-gfm.h"
#include "read_file.h"

int main(int argc, char **argv) {
    if (argc != 2) return 2;
    size_t size;
    char *text = read_file(argv[1], &size), *html = NULL;
    for (int round = 0; round < 10; round++) {
        free(html);
        html = cmark_markdown_to_html(text, size, CMARK_OPT_VALIDATE_UTF8);
    }
    return fputs(html, stdout) == EOF;
}
