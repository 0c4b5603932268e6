#include "node/peer/port.h"

#include "node/net/socket.h"
#include "node/peer/timers.h"

#include <sys/queue.h>

/* A link that a peer or the command-line tool dialled. */
struct caller {
    TAILQ_ENTRY(caller) entry;
    struct port *port;
    struct callers *group;
    struct frame_link *link;
    uint64_t serial;
    uint32_t open_questions;
};

struct callers {
    TAILQ_HEAD(, caller) list; /* the one that has been quiet longest comes first */
    size_t count, most;
};

struct port {
    uv_loop_t *loop;
    struct port_host host;
    struct callers peers, admins;
    uint64_t last_serial;
};

static void forget(struct caller *caller) {
    TAILQ_REMOVE(&caller->group->list, caller, entry);
    caller->group->count--;
    free(caller);
}

static void hang_up(struct caller *caller) {
    frame_link_close(caller->link);
    forget(caller);
}

static void reply(struct caller *caller, struct control_frame frame) {
    if (!frame_link_send(caller->link, &frame)) hang_up(caller);
}

static void on_received(void *context, const struct control_frame *frame) {
    struct caller *caller = context;
    const struct port_host *host = &caller->port->host;
    TAILQ_REMOVE(&caller->group->list, caller, entry);
    TAILQ_INSERT_TAIL(&caller->group->list, caller, entry);
    if (frame->type == FRAME_MESSAGE && caller->group == &caller->port->peers) {
        host->message(host->context, frame->body, frame->size);
    } else if (frame->type != FRAME_QUESTION) {
        hang_up(caller);
    } else if (caller->open_questions == PORT_OPEN_QUESTIONS || frame->size > PORT_QUESTION_BYTES) {
        reply(caller, (struct control_frame){.type = FRAME_DECLINED, .id = frame->id});
    } else {
        caller->open_questions++;
        host->question(host->context, (struct asker){caller->serial, frame->id}, frame->body,
                       frame->size);
    }
}

static void on_ended(void *context, int error) {
    (void)error;
    forget(context);
}

void port_admit(struct port *port, struct conn_socket socket, const struct link_purpose *purpose) {
    static const struct frame_handler handler = {on_received, on_ended};
    if (purpose->kind == LINK_DATA || purpose->kind == LINK_RING) {
        port->host.other_link(port->host.context, socket, purpose);
        return;
    }
    struct callers *group = purpose->kind == LINK_ADMIN ? &port->admins : &port->peers;
    if (group->count == group->most) hang_up(TAILQ_FIRST(&group->list));
    struct caller *caller = must_calloc(1, sizeof *caller);
    *caller = (struct caller){.port = port,
                              .group = group,
                              .link = frame_link_create(&handler, caller),
                              .serial = ++port->last_serial};
    TAILQ_INSERT_TAIL(&group->list, caller, entry);
    group->count++;
    socket_limit_silence(socket.fd, ACCEPTED_CONTROL_SILENCE_MS);
    frame_link_connect(caller->link, port->loop, socket);
}

struct port *port_open(uv_loop_t *loop, const struct port_host *host) {
    struct port *port = must_calloc(1, sizeof *port);
    *port = (struct port){.loop = loop,
                          .host = *host,
                          .peers.most = PORT_CONTROL_LINKS,
                          .admins.most = PORT_ADMIN_LINKS};
    TAILQ_INIT(&port->peers.list);
    TAILQ_INIT(&port->admins.list);
    return port;
}

static void hang_up_all(struct callers *group) {
    for (struct caller *caller = TAILQ_FIRST(&group->list), *next = NULL; caller; caller = next) {
        next = TAILQ_NEXT(caller, entry);
        hang_up(caller);
    }
}

void port_close(struct port *port) {
    hang_up_all(&port->peers);
    hang_up_all(&port->admins);
    free(port);
}

static struct caller *find(const struct callers *group, uint64_t serial) {
    struct caller *caller = TAILQ_FIRST(&group->list);
    while (caller && caller->serial != serial) caller = TAILQ_NEXT(caller, entry);
    return caller;
}

void port_answer(struct port *port, struct asker asker, const void *data, size_t size) {
    struct caller *caller = find(&port->admins, asker.link_serial);
    if (!caller) caller = find(&port->peers, asker.link_serial);
    if (!caller) return;
    caller->open_questions--;
    reply(caller, (struct control_frame){FRAME_ANSWER, asker.question_id, data, size});
}
