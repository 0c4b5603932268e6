#include "node/peer/admin_request.h"

#include "store/request.h"

enum {
    KEY_KIND = 0,
    KEY_ITEM_KEY = 1,
    KEY_COMMAND_KIND = 2,
    KEY_COMMAND_NODE = 3,
    KEY_COMMAND_NUMBER = 4,
    KEY_BODY = 5,
};

void admin_request_put(struct buffer *buffer, const struct admin_request *request) {
    struct map_writer map = map_begin(buffer);
    map_put_uint(&map, KEY_KIND, request->kind);
    map_put_bytes(&map, KEY_ITEM_KEY, request->key, request->key_size);
    map_put_uint(&map, KEY_COMMAND_KIND, request->command.kind);
    map_put_text(&map, KEY_COMMAND_NODE, request->command.node);
    map_put_uint(&map, KEY_COMMAND_NUMBER, request->command.number);
    map_put_bytes(&map, KEY_BODY, request->body, request->body_size);
    map_end(&map);
}

bool admin_request_decode(const void *data, size_t size, struct admin_request *request) {
    struct document document;
    struct field map = document_open(&document, data, size);
    struct admin_command *command = &request->command;
    request->kind = (enum admin_request_kind)map_uint(map, KEY_KIND, ADMIN_LAST_REQUEST);
    request->key = field_bytes(map_field(map, KEY_ITEM_KEY), KEY_MAX_BYTES, &request->key_size);
    command->kind = (enum admin_command_kind)map_uint(map, KEY_COMMAND_KIND, ADMIN_LAST);
    field_string(map_field(map, KEY_COMMAND_NODE), command->node, sizeof command->node);
    command->number = map_u32(map, KEY_COMMAND_NUMBER);
    request->body = field_bytes(map_field(map, KEY_BODY), size, &request->body_size);
    return document_close(&document);
}
