#include "node/cli/cli.h"

#include "node/admin/report.h"

enum { CALL_TIMEOUT_MS = 3000 };

_Static_assert((int)REPORT_STATS_MS < CALL_TIMEOUT_MS && (int)FORECAST_STATS_MS < CALL_TIMEOUT_MS,
               "a node stops waiting for the others before the tool stops waiting for it");

enum outcome cli_fail(struct cli *cli, enum outcome outcome, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cli->failure.text, sizeof cli->failure.text, format, arguments);
    va_end(arguments);
    return outcome;
}

static enum outcome call(struct cli *cli, const struct buffer *request, struct buffer *reply) {
    if (!cli->client) {
        enum admin_client_outcome opened = admin_client_open(&cli->client, cli->peer, &cli->keyring,
                                                             CALL_TIMEOUT_MS, &cli->failure);
        if (opened != ADMIN_CLIENT_OK)
            return opened == ADMIN_CLIENT_REFUSED ? OUTCOME_WRONG_KEY : OUTCOME_UNREACHABLE;
    }
    if (admin_client_call(cli->client, buffer_data(request), buffer_size(request), reply,
                          &cli->failure))
        return OUTCOME_OK;
    admin_client_close(cli->client);
    cli->client = NULL;
    return OUTCOME_UNREACHABLE;
}

static enum outcome read_answer(struct cli *cli, const struct buffer *reply, json_t **answer) {
    json_t *document = json_loadb(buffer_data(reply), buffer_size(reply), 0, NULL);
    const char *error =
        json_is_object(document) ? field_text(document, "error") : "its answer cannot be read";
    enum outcome outcome = cli_fail(cli, error[0] ? OUTCOME_NO : OUTCOME_OK, "%s", error);
    if (outcome == OUTCOME_OK)
        *answer = document;
    else
        json_decref(document);
    return outcome;
}

enum outcome cli_ask(struct cli *cli, const struct admin_request *request, json_t **answer) {
    struct buffer bytes = {0};
    struct buffer reply = {0};
    admin_request_put(&bytes, request);
    enum outcome outcome = call(cli, &bytes, &reply);
    if (outcome == OUTCOME_OK) outcome = read_answer(cli, &reply, answer);
    buffer_free(&bytes);
    buffer_free(&reply);
    return outcome;
}
