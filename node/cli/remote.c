#include "node/cli/remote.h"

#include "node/items/item_format.h"
#include "node/system/clock.h"
#include "node/system/entropy.h"
#include "node/transfer/copy_map.h"

#include <unistd.h>

/* A call outlasts the default --request-timeout. */
enum { CALL_TIMEOUT_MS = 5000, AVOID_MS = 2000, PAUSE_MS = 100, PATIENCE_MS = 30000 };

/* Returns whether all of it is on its way. */
static bool send_request(struct admin_client *client, uint32_t id,
                         const struct transfer_request *request) {
    struct buffer body = {0};
    struct buffer question = {0};
    transfer_request_put(&body, request);
    admin_request_put(&question, &(struct admin_request){.kind = ADMIN_TRANSFER,
                                                         .body = buffer_data(&body),
                                                         .body_size = buffer_size(&body)});
    bool is_sent = admin_client_send(client, id, buffer_data(&question), buffer_size(&question));
    buffer_free(&body);
    buffer_free(&question);
    return is_sent;
}

/* A scan that was given up may yet make its parcel, which must not replace a later one's. */
static enum transfer_verdict receive_reply(struct remote *remote, struct admin_client **client,
                                           uint32_t *id, struct transfer_reply *reply) {
    if (!admin_client_receive(*client, id, &remote->answer, &remote->last_failure)) {
        remote->parcel_id++;
        admin_client_close(*client);
        *client = NULL;
        return TRANSFER_AGAIN;
    }
    if (!transfer_reply_decode(buffer_data(&remote->answer), buffer_size(&remote->answer), reply))
        reply->verdict = TRANSFER_INVALID;
    if (reply->verdict == TRANSFER_INVALID)
        failure_set(&remote->last_failure, "a node does not understand this release's requests");
    return reply->verdict;
}

static enum transfer_verdict call(struct remote *remote, struct admin_client **client,
                                  const struct transfer_request *request,
                                  struct transfer_reply *reply) {
    send_request(*client, 0, request);
    return receive_reply(remote, client, &(uint32_t){0}, reply);
}

/* Takes the answer to a write that was sent ahead, which frees its link for other calls. */
static void collect_early_write(struct remote *remote) {
    struct early_write *early = &remote->early;
    struct remote_link *link = early->link;
    if (!link) return;
    early->link = NULL;
    early->is_answered =
        receive_reply(remote, &link->client, &(uint32_t){0}, &early->reply) == TRANSFER_DONE;
    if (!link->client) link->avoid_until_ms = clock_now_ms() + AVOID_MS;
}

static enum transfer_verdict fetch_rest(struct remote *remote, struct admin_client **client,
                                        struct transfer_reply *reply) {
    struct buffer *parcel = &remote->parcel;
    buffer_clear(parcel);
    buffer_append(parcel, reply->bytes.data, reply->bytes.size);
    while (buffer_size(parcel) < reply->total_bytes) {
        struct transfer_request request = {.kind = TRANSFER_FETCH,
                                           .parcel_id = remote->parcel_id,
                                           .offset = (uint32_t)buffer_size(parcel)};
        struct transfer_reply piece;
        if (call(remote, client, &request, &piece) != TRANSFER_DONE || !piece.bytes.size)
            return TRANSFER_AGAIN;
        buffer_append(parcel, piece.bytes.data, piece.bytes.size);
    }
    reply->bytes = buffer_value(parcel);
    return TRANSFER_DONE;
}

static enum transfer_verdict exchange(struct remote *remote, struct admin_client **client,
                                      struct transfer_request request,
                                      struct transfer_reply *reply) {
    uint64_t started_ms = clock_now_ms();
    request.parcel_id = remote->parcel_id;
    while (request.items.size > UPLOAD_PIECE_BYTES) {
        struct transfer_request piece = request;
        piece.kind = TRANSFER_UPLOAD;
        piece.items.size = UPLOAD_PIECE_BYTES;
        if (call(remote, client, &piece, reply) != TRANSFER_DONE) return TRANSFER_AGAIN;
        request.offset += UPLOAD_PIECE_BYTES;
        request.items.data += UPLOAD_PIECE_BYTES;
        request.items.size -= UPLOAD_PIECE_BYTES;
    }
    request.elapsed_ms += (uint32_t)(clock_now_ms() - started_ms);
    enum transfer_verdict verdict = call(remote, client, &request, reply);
    bool has_more = verdict == TRANSFER_DONE && reply->bytes.size < reply->total_bytes;
    return has_more ? fetch_rest(remote, client, reply) : verdict;
}

static struct remote_link *link_to(struct remote *remote, uint32_t member) {
    collect_early_write(remote);
    struct remote_link *link = &remote->links[member % REMOTE_LINKS];
    uint64_t boot_id = remote->ring->members[member].boot_id;
    if (link->boot_id == boot_id) return link;
    admin_client_close(link->client);
    *link = (struct remote_link){.boot_id = boot_id};
    return link;
}

bool remote_can_ask(struct remote *remote, uint32_t member) {
    if (member >= remote->ring->member_count || !remote->ring->members[member].up_since)
        return false;
    const struct remote_link *link = &remote->links[member % REMOTE_LINKS];
    return link->boot_id != remote->ring->members[member].boot_id ||
           clock_now_ms() >= link->avoid_until_ms;
}

enum transfer_verdict remote_ask(struct remote *remote, uint32_t member,
                                 struct transfer_request request, struct transfer_reply *reply) {
    struct remote_link *link = link_to(remote, member);
    if (!link->client)
        admin_client_open(&link->client,
                          address_format(&remote->ring->members[member].address).text,
                          &remote->cli->keyring, CALL_TIMEOUT_MS, &remote->last_failure);
    enum transfer_verdict verdict =
        link->client ? exchange(remote, &link->client, request, reply) : TRANSFER_AGAIN;
    if (!link->client) link->avoid_until_ms = clock_now_ms() + AVOID_MS;
    return verdict;
}

/* NULL unless the member's link is open. */
static struct remote_link *find_link(struct remote *remote, uint32_t member) {
    struct remote_link *link = &remote->links[member % REMOTE_LINKS];
    return link->client && link->boot_id == remote->ring->members[member].boot_id ? link : NULL;
}

static void keep_reply(struct remote_question *question, const struct transfer_reply *reply) {
    buffer_clear(&question->bytes);
    buffer_append(&question->bytes, reply->bytes.data, reply->bytes.size);
    question->reply = *reply;
    question->reply.bytes = buffer_value(&question->bytes);
    question->is_answered = reply->bytes.size >= reply->total_bytes;
}

void remote_ask_together(struct remote *remote, struct remote_question *questions, uint32_t count) {
    collect_early_write(remote);
    for (uint32_t i = 0; i < count; i++) {
        questions[i].is_answered = false;
        questions[i].request.parcel_id = remote->parcel_id;
        struct remote_link *link = find_link(remote, questions[i].member);
        if (link) send_request(link->client, i, &questions[i].request);
    }
    for (uint32_t i = 0; i < count; i++) {
        struct remote_link *link = find_link(remote, questions[i].member);
        if (!link) continue;
        uint32_t id = 0;
        struct transfer_reply reply;
        if (receive_reply(remote, &link->client, &id, &reply) == TRANSFER_DONE && id < count)
            keep_reply(&questions[id], &reply);
        if (!link->client) link->avoid_until_ms = clock_now_ms() + AVOID_MS;
    }
}

/* A node that is cut off may tell an old ring. */
static bool adopt_ring(struct remote *remote, struct value map) {
    struct ring *ring = copy_map_decode(map.data, map.size);
    struct ring *old = remote->ring;
    if (!ring || (old && old->cluster_id == ring->cluster_id && old->epoch > ring->epoch)) {
        ring_drop(ring);
        return false;
    }
    remote->ring = ring;
    remote->contact = ring->self;
    ring_drop(old);
    return true;
}

static const struct transfer_request map_request = {.kind = TRANSFER_MAP};

/* The link stays that node's, since its own address may not be one that we can reach. */
static enum outcome ask_given_node(struct remote *remote) {
    struct admin_client *client = NULL;
    enum admin_client_outcome opened = admin_client_open(
        &client, remote->cli->peer, &remote->cli->keyring, CALL_TIMEOUT_MS, &remote->last_failure);
    if (opened != ADMIN_CLIENT_OK)
        return opened == ADMIN_CLIENT_REFUSED ? OUTCOME_WRONG_KEY : OUTCOME_UNREACHABLE;
    failure_set(&remote->last_failure, "the node is not part of a cluster yet");
    struct transfer_reply reply;
    if (exchange(remote, &client, map_request, &reply) != TRANSFER_DONE ||
        !adopt_ring(remote, reply.bytes)) {
        enum outcome outcome = client ? OUTCOME_NO : OUTCOME_UNREACHABLE;
        admin_client_close(client);
        return outcome;
    }
    if (remote->contact != RING_NOBODY) {
        struct remote_link *link = link_to(remote, remote->contact);
        admin_client_close(link->client);
        link->client = client;
    } else {
        admin_client_close(client);
    }
    return OUTCOME_OK;
}

enum outcome remote_open(struct remote *remote) {
    remote->parcel_id = entropy_draw();
    enum outcome outcome = ask_given_node(remote);
    return outcome == OUTCOME_OK ? outcome
                                 : cli_fail(remote->cli, outcome, "%s", remote->last_failure.text);
}

void remote_close(struct remote *remote) {
    for (size_t i = 0; i < REMOTE_LINKS; i++) admin_client_close(remote->links[i].client);
    ring_drop(remote->ring);
    buffer_free(&remote->answer);
    buffer_free(&remote->parcel);
}

static bool refresh_from(struct remote *remote, uint32_t first) {
    for (uint32_t i = 0, count = remote->ring->member_count; i < count; i++) {
        uint32_t member = (first + i) % count;
        struct transfer_reply reply;
        if (remote_can_ask(remote, member) &&
            remote_ask(remote, member, map_request, &reply) == TRANSFER_DONE &&
            adopt_ring(remote, reply.bytes))
            return true;
    }
    return ask_given_node(remote) == OUTCOME_OK;
}

bool remote_refresh(struct remote *remote) {
    return refresh_from(remote, remote->contact);
}

/* It turns to the next node, in case the trouble is that the last one is cut off. */
enum outcome remote_await_healing(struct remote *remote) {
    if (!remote->give_up_ms) remote->give_up_ms = clock_now_ms() + PATIENCE_MS;
    if (clock_now_ms() >= remote->give_up_ms)
        return cli_fail(remote->cli, OUTCOME_UNREACHABLE, "gave up after %d s without progress: %s",
                        PATIENCE_MS / 1000, remote->last_failure.text);
    usleep(PAUSE_MS * 1000);
    refresh_from(remote, remote->contact + 1);
    return OUTCOME_OK;
}

/* What an earlier try has done, a later one finds done. */
static void count_fates(const struct transfer_reply *reply, uint32_t done_earlier,
                        uint64_t fates[FATE_COUNT]) {
    for (size_t fate = 0; fate < FATE_COUNT; fate++) fates[fate] += reply->fates[fate];
    enum item_fate repeated = reply->fates[FATE_ABSENT] ? FATE_ABSENT : FATE_PRESENT;
    uint32_t count = MIN_OF(done_earlier, reply->fates[repeated]);
    fates[repeated] -= count;
    fates[FATE_DONE] += count;
}

static struct transfer_request dated(struct transfer_request request, uint64_t since_ms) {
    request.elapsed_ms = (uint32_t)MIN_OF(clock_now_ms() - since_ms, INT32_MAX);
    return request;
}

/* A request that stayed here while the caller worked would make its items live longer. */
void remote_write_early(struct remote *remote, struct transfer_request request, uint64_t since_ms) {
    if (request.items.size > UPLOAD_PIECE_BYTES || !remote_can_ask(remote, remote->contact)) return;
    struct remote_link *link = link_to(remote, remote->contact);
    if (!link->client) return;
    remote->early = (struct early_write){.link = link};
    request = dated(request, since_ms);
    if (!send_request(link->client, 0, &request)) collect_early_write(remote);
}

static bool try_write(struct remote *remote, struct transfer_request request, uint64_t since_ms,
                      struct transfer_reply *reply) {
    collect_early_write(remote);
    if (remote->early.is_answered) {
        remote->early.is_answered = false;
        *reply = remote->early.reply;
        return true;
    }
    return remote_can_ask(remote, remote->contact) &&
           remote_ask(remote, remote->contact, dated(request, since_ms), reply) == TRANSFER_DONE;
}

enum outcome remote_write(struct remote *remote, struct transfer_request request, uint64_t since_ms,
                          uint64_t fates[FATE_COUNT]) {
    for (uint32_t done_earlier = 0;;) {
        struct transfer_reply reply;
        if (try_write(remote, request, since_ms, &reply)) {
            if (!reply.fates[FATE_UNKNOWN]) {
                count_fates(&reply, done_earlier, fates);
                remote_note_progress(remote);
                return OUTCOME_OK;
            }
            done_earlier += reply.fates[FATE_DONE];
            failure_set(&remote->last_failure,
                        "the cluster takes no writes; see `warmring status`");
        }
        enum outcome outcome = remote_await_healing(remote);
        if (outcome != OUTCOME_OK) return outcome;
    }
}

void remote_end_early_write(struct remote *remote, uint64_t fates[FATE_COUNT]) {
    collect_early_write(remote);
    if (remote->early.is_answered) count_fates(&remote->early.reply, 0, fates);
    remote->early.is_answered = false;
}
