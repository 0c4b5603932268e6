#include "node/disk/secret_file.h"

#include "node/disk/file.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdint.h>

enum { MOST_BYTES = 64 << 10 };

static bool take_lines(const struct secret_file *file, const char *at, struct failure *failure) {
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (strncmp(at, byte_order_mark, 3) == 0) at += 3;
    bool has_entry = false;
    for (size_t number = 1; *at; number++) {
        const char *line = at;
        const char *end = at + strcspn(at, "\r\n");
        at = end + (*end == '\r');
        at += *at == '\n';
        while (line < end && isspace((uint8_t)*line)) line++;
        while (line < end && isspace((uint8_t)end[-1])) end--;
        if (line == end || *line == '#') continue;
        has_entry = true;
        const char *problem = file->take_line(file->context, line, (size_t)(end - line));
        if (problem)
            return failure_set(failure, "line %zu of %s %s %s%s", number, file->title, file->path,
                               problem, file->advice);
    }
    return has_entry || failure_set(failure, "%s %s has no %s%s", file->title, file->path,
                                    file->entry, file->advice);
}

bool secret_file_read(const struct secret_file *file, struct failure *failure) {
    struct buffer text = {0};
    buffer_reserve(&text, (size_t)2 * MOST_BYTES + 1); /* growing would leave a copy unwiped */
    bool ok =
        file_read(AT_FDCWD, file->path, MOST_BYTES, &text) ||
        failure_set(failure, "cannot read %s %s: %s", file->title, file->path, strerror(errno));
    buffer_append(&text, "", 1);
    if (ok && strlen(buffer_data(&text)) + 1 < buffer_size(&text))
        ok = failure_set(failure, "%s %s has a NUL byte; save it as UTF-8 text%s", file->title,
                         file->path, file->advice);
    ok = ok && take_lines(file, buffer_data(&text), failure);
    explicit_bzero(text.memory, text.end);
    buffer_free(&text);
    return ok;
}
