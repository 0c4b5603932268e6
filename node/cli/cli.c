#include "node/cli/cli.h"

enum { CALL_TIMEOUT_MS = 3000 };

enum outcome command_fail(struct command *command, enum outcome outcome, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(command->failure.text, sizeof command->failure.text, format, arguments);
    va_end(arguments);
    return outcome;
}

static enum outcome call(struct command *command, const struct buffer *request,
                         struct buffer *reply) {
    if (!command->client) {
        enum admin_client_outcome opened = admin_client_open(
            &command->client, command->peer, &command->keyring, CALL_TIMEOUT_MS, &command->failure);
        if (opened != ADMIN_CLIENT_OK)
            return opened == ADMIN_CLIENT_REFUSED ? OUTCOME_WRONG_KEY : OUTCOME_UNREACHABLE;
    }
    if (admin_client_call(command->client, buffer_data(request), buffer_size(request), reply,
                          &command->failure))
        return OUTCOME_OK;
    admin_client_close(command->client);
    command->client = NULL;
    return OUTCOME_UNREACHABLE;
}

static enum outcome read_answer(struct command *command, const struct buffer *reply,
                                json_t **answer) {
    json_t *document = json_loadb(buffer_data(reply), buffer_size(reply), 0, NULL);
    const char *error =
        json_is_object(document) ? field_text(document, "error") : "its answer cannot be read";
    enum outcome outcome = command_fail(command, error[0] ? OUTCOME_NO : OUTCOME_OK, "%s", error);
    if (outcome == OUTCOME_OK)
        *answer = document;
    else
        json_decref(document);
    return outcome;
}

enum outcome command_ask(struct command *command, const struct admin_request *request,
                         json_t **answer) {
    struct buffer bytes = {0};
    struct buffer reply = {0};
    admin_request_put(&bytes, request);
    enum outcome outcome = call(command, &bytes, &reply);
    if (outcome == OUTCOME_OK) outcome = read_answer(command, &reply, answer);
    buffer_free(&bytes);
    buffer_free(&reply);
    return outcome;
}
