#include "node/cli/admin_client.h"

#include "node/net/socket.h"
#include "node/options/options.h"
#include "node/peer/frame_link.h"
#include "node/peer/handshake.h"
#include "node/peer/link_tls.h"

#include <openssl/ssl.h>

/* It runs a loop of its own until whatever it is waiting for has happened. */
struct admin_client {
    uv_loop_t loop;
    uv_timer_t deadline;
    struct keyring keyring;
    struct handshaker handshaker;
    struct address peer;
    uint32_t timeout_ms;
    struct handshake *handshake;
    struct frame_link *link;
    enum admin_client_outcome outcome;
    struct buffer replies; /* frames that have come, and are yet to be taken */
    const char *problem;   /* why the last wait ended badly */
    bool has_asked, waiting;
};

static void stop_waiting(struct admin_client *client, const char *problem) {
    if (!client->waiting) return;
    client->waiting = false;
    client->problem = problem;
    uv_stop(&client->loop);
}

static void on_deadline(uv_timer_t *deadline) {
    stop_waiting(CONTAINER_OF(deadline, struct admin_client, deadline), "no answer in time");
}

static void wait_for_peer(struct admin_client *client) {
    client->waiting = true;
    uv_update_time(&client->loop);
    uv_timer_start(&client->deadline, on_deadline, client->timeout_ms, 0);
    uv_run(&client->loop, UV_RUN_DEFAULT);
}

static void on_received(void *context, const struct control_frame *frame) {
    struct admin_client *client = context;
    control_frame_put(&client->replies, frame);
    stop_waiting(client, NULL);
}

static void on_ended(void *context, int error) {
    struct admin_client *client = context;
    client->link = NULL;
    stop_waiting(client, error ? strerror(error) : "it closed the link");
}

static void on_handshake(void *context, const struct handshake_result *result) {
    static const struct frame_handler handler = {on_received, on_ended};
    struct admin_client *client = context;
    client->handshake = NULL;
    stop_waiting(client, result->reason);
    if (result->outcome == HANDSHAKE_MISMATCH) client->outcome = ADMIN_CLIENT_REFUSED;
    if (result->outcome != HANDSHAKE_DONE) return;
    client->outcome = ADMIN_CLIENT_OK;
    client->link = frame_link_create(&handler, client);
    frame_link_connect(client->link, &client->loop, result->socket);
}

/* A refusal says more than any other address's silence, so it ends the search. */
static void connect_to_any(struct admin_client *client, const struct address *addresses,
                           size_t count, struct failure *failure) {
    for (size_t i = 0; i < count && client->outcome == ADMIN_CLIENT_UNREACHABLE; i++) {
        client->peer = addresses[i];
        uv_update_time(&client->loop);
        client->handshake = handshake_dial(&client->handshaker, &client->peer,
                                           (struct link_purpose){.kind = LINK_ADMIN},
                                           client->timeout_ms, on_handshake, client);
        wait_for_peer(client);
        if (client->handshake) handshake_cancel(client->handshake);
    }
    if (client->outcome == ADMIN_CLIENT_REFUSED)
        failure_set(failure, "%s %s", address_format(&client->peer).text, client->problem);
    if (client->outcome == ADMIN_CLIENT_UNREACHABLE)
        failure_set(failure, "cannot reach a peer port at %s: %s",
                    address_format(&client->peer).text, client->problem);
}

enum admin_client_outcome admin_client_open(struct admin_client **client, const char *peer,
                                            const struct keyring *keyring, uint32_t timeout_ms,
                                            struct failure *failure) {
    *client = NULL;
    struct address addresses[ADDRESSES_PER_NAME];
    size_t count = endpoint_look_up(peer, DEFAULT_PEER_PORT, addresses, failure);
    if (!count) return ADMIN_CLIENT_UNREACHABLE;

    struct admin_client *fresh = must_calloc(1, sizeof *fresh);
    *fresh = (struct admin_client){.keyring = *keyring,
                                   .handshaker = {.loop = &fresh->loop, .keyring = &fresh->keyring},
                                   .timeout_ms = timeout_ms,
                                   .outcome = ADMIN_CLIENT_UNREACHABLE};
    if (keyring->count) fresh->handshaker.tls = link_tls_create(&fresh->keyring);
    CHECK(uv_loop_init(&fresh->loop) == 0);
    uv_timer_init(&fresh->loop, &fresh->deadline);
    connect_to_any(fresh, addresses, count, failure);
    enum admin_client_outcome outcome = fresh->outcome;
    if (outcome == ADMIN_CLIENT_OK)
        *client = fresh;
    else
        admin_client_close(fresh);
    return outcome;
}

bool admin_client_send(struct admin_client *client, uint32_t id, const void *request, size_t size) {
    struct control_frame question = {FRAME_QUESTION, id, request, size};
    client->has_asked = client->link && frame_link_send(client->link, &question);
    return client->has_asked && !frame_link_has_unsent(client->link);
}

bool admin_client_receive(struct admin_client *client, uint32_t *id, struct buffer *reply,
                          struct failure *failure) {
    buffer_clear(reply);
    client->problem = "it closed the link";
    if (!buffer_size(&client->replies) && client->link && client->has_asked) wait_for_peer(client);
    struct control_frame frame;
    bool has_come = control_frame_take(&client->replies, &frame) == CONTROL_FRAME_TAKEN;
    if (!has_come || frame.type != FRAME_ANSWER)
        return failure_set(failure, "asking %s failed: %s", address_format(&client->peer).text,
                           has_come ? "it is too busy" : client->problem);
    *id = frame.id;
    buffer_append(reply, frame.body, frame.size);
    return true;
}

bool admin_client_call(struct admin_client *client, const void *request, size_t size,
                       struct buffer *reply, struct failure *failure) {
    admin_client_send(client, 0, request, size);
    return admin_client_receive(client, &(uint32_t){0}, reply, failure);
}

void admin_client_close(struct admin_client *client) {
    if (!client) return;
    if (client->link) frame_link_close(client->link);
    uv_close((uv_handle_t *)&client->deadline, NULL);
    uv_run(&client->loop, UV_RUN_DEFAULT);
    CHECK(uv_loop_close(&client->loop) == 0);
    SSL_CTX_free(client->handshaker.tls);
    buffer_free(&client->replies);
    free(client);
}
