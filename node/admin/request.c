#include "node/admin/request.h"

#include "store/request.h"

void admin_request_put(struct buffer *buffer, const struct admin_request *request) {
    wire_put_uint(buffer, request->kind);
    wire_put_bytes(buffer, request->key, request->key_size);
    wire_put_uint(buffer, request->command.kind);
    wire_put_text(buffer, request->command.node);
    wire_put_uint(buffer, request->command.number);
}

bool admin_request_decode(const void *data, size_t size, struct admin_request *request) {
    struct wire_reader reader = wire_read(data, size);
    request->kind = (enum admin_request_kind)wire_get_uint(&reader, ADMIN_COMMAND);
    request->key = wire_get_bytes(&reader, KEY_MAX_BYTES, &request->key_size);
    request->command.kind = (enum admin_command_kind)wire_get_uint(&reader, ADMIN_RECOVER);
    wire_get_text(&reader, request->command.node, sizeof request->command.node);
    request->command.number = (uint32_t)wire_get_uint(&reader, UINT32_MAX);
    return wire_done(&reader);
}
