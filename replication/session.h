/* Runs one batch of one client's requests, wherever their keys live, and answers them in order.
 *
 * Open a session when a client has input, add every request that is complete, and run it until it
 * is done. Then close it, or add the next batch. Sessions are pooled, so an idle client needs none.
 * The keys and values of a batch must stay where they are until it is done, even if the client has
 * gone: a batch cannot be abandoned, and --request-timeout bounds each wait.
 *
 * Requests for one key take effect in order. Among different keys, plain gets, sets, deletes,
 * touches, gats, appends and prepends overlap, and so does a run of one other write command. Any
 * other change of command waits for all before it (lock, then read). A delete waits for all other
 * kinds of write before it, and the batch's last write for all writes (store, then unlock). Other
 * writes to one vnode overlap, and keep their order. */
#pragma once

#include "replication/lane.h"

enum { SESSION_MAX_REQUESTS = 1024 };

struct session;

struct session_host {
    /* The result of request `index`. It comes in order, only inside session_run, and perhaps under
     * a store lock, unless the op is OP_NONE. Return false to pause after it: nothing more runs
     * until the host calls session_run again. A read that timed out is a miss. */
    bool (*answer)(void *context, uint32_t index, const struct request *request,
                   const struct result *result);

    /* From lane_turn: the batch can go on, so call session_run, here or later. */
    void (*resume)(void *context);
};

/* `host` must outlive the session. */
struct session *session_open(struct lane *lane, const struct session_host *host, void *context);

/* Only while no batch is running. */
void session_close(struct session *session);

/* Where to write the batch's next request, or NULL if the batch is full, which it is sooner while
 * memory is short. The request is part of the
 * batch once session_add is called, which fills in the key's hash and vnode. */
struct request *session_next(struct session *session);
void session_add(struct session *session, struct request *request);

/* Whether the batch so far changes any key. */
bool session_has_writes(const struct session *session);

enum session_state {
    SESSION_DONE,    /* all is answered, and the session is empty again */
    SESSION_WAITING, /* `resume` will be called */
    SESSION_PAUSED,  /* `answer` returned false */
    SESSION_STARVED, /* the next value has no memory; run it again, until it has or times out */
};

enum session_state session_run(struct session *session, uint64_t now_ms);

/* Whether the batch has waited long enough that the answers so far should be sent. Until then,
 * holding them back while the session is waiting saves a write. */
bool session_is_slow(const struct session *session);

/* The memory that the host is to count for the session. It counts large results itself. */
size_t session_count_own_bytes(const struct session *session);
