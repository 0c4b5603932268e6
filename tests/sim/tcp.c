#include "tests/sim/tcp.h"

#include "tests/sim/network.h"

#define RETRANSMIT_NS MS(200)
#define REDIAL_NS SECONDS(1)
#define PATIENCE_NS SECONDS(5)

struct tcp {
    struct world *world;
    struct socket *sockets; /* the open ones, and some that closed since the last sweep */
};

static struct node *node_of(const struct socket *socket) {
    return socket->thread->process->node;
}

static bool can_hear_peer(const struct socket *socket) {
    const struct node *far = network_find(socket->world, socket->remote_address);
    return far && !network_is_cut(far, node_of(socket)) &&
           socket->stalled_until_ns <= socket->world->now_ns;
}

static bool can_reach_peer(const struct socket *socket) {
    const struct node *far = network_find(socket->world, socket->remote_address);
    return far && !network_is_cut(node_of(socket), far) &&
           (!socket->peer || socket->peer->stalled_until_ns <= socket->world->now_ns);
}

static void read_socket(void *subject);

static void post_read(struct socket *socket) {
    struct world *world = socket->world;
    if (!socket->open || socket->read_posted) return;
    socket->read_posted = true;
    socket->arrived_size = buffer_size(&socket->incoming);
    uint64_t at_ns = world->now_ns + network_draw_latency(world);
    if (network_draw_loss(world)) at_ns += RETRANSMIT_NS;
    world_post(world, at_ns, read_socket, socket);
}

static bool has_news(const struct socket *socket) {
    return socket->unaccepted || socket->ending || buffer_size(&socket->incoming) ||
           (socket->peer && !socket->peer->open);
}

/* The kernel ends the connection, and the owner finds out when it next runs. */
static void end_socket(struct socket *socket, enum socket_end end) {
    if (!socket->open || socket->ending) return;
    socket->ending = true;
    socket->end = end;
    post_read(socket);
}

void tcp_close(struct socket *socket) {
    socket->open = false;
    buffer_free(&socket->incoming);
    if (socket->peer) post_read(socket->peer);
}

static void hand_over_bytes(struct socket *socket) {
    struct world *world = socket->world;
    size_t size = MIN_OF(socket->arrived_size, buffer_size(&socket->incoming));
    if (!size) return;
    CHECK(socket->peer);
    if (world->config.splits && world_chance(world, 30)) size = world_between(world, 1, size);
    const char *data = buffer_data(&socket->incoming);
    buffer_consume(&socket->incoming, size);
    if (socket->peer->window_full && can_reach_peer(socket)) {
        socket->peer->give_up_ns = NEVER;
        tcp_flush_soon(socket->peer);
    }
    socket->handler->received(socket, data, size);
}

static void read_socket(void *subject) {
    struct socket *socket = subject;
    if (!socket->open || !thread_enter(socket->thread, read_socket, socket)) return;
    socket->read_posted = false;
    if (!socket->ending && !can_hear_peer(socket)) return; /* the sweep tries again */
    if (socket->unaccepted) {
        socket->unaccepted = false;
        socket->handler->accepted(socket);
    }
    if (!socket->open) return;
    bool at_end = socket->peer && !socket->peer->open && !buffer_size(&socket->incoming);
    if (socket->ending || at_end) {
        tcp_close(socket);
        socket->handler->closed(socket, socket->ending ? socket->end : SOCKET_RESET);
        return;
    }
    hand_over_bytes(socket);
    if (has_news(socket)) post_read(socket);
}

void tcp_flush(struct socket *socket) {
    struct socket *peer = socket->peer;
    if (!peer || socket->ending) return;
    struct outbox *outbox = socket->handler->outbox(socket);
    size_t room = socket->world->config.window_bytes - buffer_size(&peer->incoming);
    struct iovec piece;
    while (room && outbox_peek(outbox, &piece, 1)) {
        size_t size = MIN_OF(room, piece.iov_len);
        if (peer->open) buffer_append(&peer->incoming, piece.iov_base, size);
        outbox_consume(outbox, size);
        room -= size;
    }
    socket->window_full = outbox_size(outbox) > 0;
    if (has_news(peer)) post_read(peer);
}

static void flush_socket(void *subject) {
    struct socket *socket = subject;
    if (!socket->open || !thread_enter(socket->thread, flush_socket, socket)) return;
    socket->flush_posted = false;
    tcp_flush(socket);
}

void tcp_flush_soon(struct socket *socket) {
    if (socket->flush_posted) return;
    socket->flush_posted = true;
    world_post(socket->world, socket->world->now_ns, flush_socket, socket);
}

static struct socket *open_socket(struct thread *thread, const struct socket_handler *handler,
                                  uint32_t remote_address) {
    struct world *world = thread->process->world;
    struct socket *socket = world_alloc(world, 1, sizeof *socket);
    *socket = (struct socket){.handler = handler,
                              .thread = thread,
                              .remote_address = remote_address,
                              .world = world,
                              .next = world->tcp->sockets,
                              .give_up_ns = NEVER,
                              .open = true};
    world->tcp->sockets = socket;
    return socket;
}

static void shake_hands(void *subject) {
    struct socket *socket = subject;
    struct world *world = socket->world;
    if (!socket->open || socket->ending) return;
    if (!can_reach_peer(socket) || !can_hear_peer(socket) || network_draw_loss(world)) {
        world_post(world, world->now_ns + REDIAL_NS, shake_hands, socket);
        return;
    }
    struct process *far = network_find(world, socket->remote_address)->process;
    if (!far || far->node->is_gateway || world->now_ns < far->node->refuses_until_ns) {
        end_socket(socket, SOCKET_REFUSED);
        return;
    }
    struct socket *peer = open_socket(socket->handler->listener(far, &socket->identity),
                                      socket->handler, node_of(socket)->address);
    peer->identity = socket->identity;
    peer->unaccepted = true;
    peer->peer = socket;
    socket->peer = peer;
    post_read(peer);
    tcp_flush_soon(socket);
}

struct socket *tcp_dial(struct thread *thread, const struct socket_handler *handler, void *owner,
                        const struct address *to, const struct link_identity *identity) {
    struct socket *socket = open_socket(thread, handler, network_address_number(to));
    socket->owner = owner;
    socket->identity = *identity;
    struct world *world = socket->world;
    world_post(world, world->now_ns + (2 * network_draw_latency(world)), shake_hands, socket);
    return socket;
}

static void lose_last_bytes(struct socket *socket) {
    if (socket && buffer_size(&socket->incoming) && world_chance(socket->world, 50))
        socket->incoming.end -= world_between(socket->world, 1, buffer_size(&socket->incoming));
}

void tcp_close_all(struct process *process, bool abruptly) {
    for (struct socket *socket = process->world->tcp->sockets; socket; socket = socket->next) {
        if (!socket->open || socket->thread->process != process) continue;
        if (abruptly) lose_last_bytes(socket->peer);
        tcp_close(socket);
    }
}

void tcp_reset_some(struct process *process, uint32_t percent) {
    for (struct socket *socket = process->world->tcp->sockets; socket; socket = socket->next)
        if (socket->thread->process == process && socket->peer &&
            world_chance(process->world, percent)) {
            end_socket(socket, SOCKET_RESET);
            end_socket(socket->peer, SOCKET_RESET);
        }
}

void tcp_stall_some(struct process *process, uint32_t percent, uint64_t duration_ns) {
    struct world *world = process->world;
    for (struct socket *socket = world->tcp->sockets; socket; socket = socket->next) {
        if (socket->thread->process != process || !socket->peer || !world_chance(world, percent))
            continue;
        uint32_t ways = 1 + world_below(world, 3);
        if (ways & 1) socket->stalled_until_ns = world->now_ns + duration_ns;
        if (ways & 2) socket->peer->stalled_until_ns = world->now_ns + duration_ns;
    }
}

static void check_progress(struct socket *socket) {
    struct world *world = socket->world;
    bool has_path = can_hear_peer(socket) && can_reach_peer(socket);
    if (has_news(socket) && can_hear_peer(socket)) post_read(socket);
    if (has_path && socket->window_full) tcp_flush_soon(socket);
    if (has_path && socket->peer && !socket->window_full)
        socket->give_up_ns = NEVER;
    else if (socket->give_up_ns == NEVER)
        socket->give_up_ns = world->now_ns + PATIENCE_NS + world_between(world, 0, MS(500));
    else if (socket->give_up_ns <= world->now_ns)
        end_socket(socket, SOCKET_TIMED_OUT);
}

static void sweep(void *subject) {
    struct tcp *tcp = subject;
    for (struct socket **at = &tcp->sockets; *at;) {
        if ((*at)->open) {
            check_progress(*at);
            at = &(*at)->next;
        } else {
            *at = (*at)->next;
        }
    }
    world_post(tcp->world, tcp->world->now_ns + RETRANSMIT_NS, sweep, tcp);
}

struct tcp *tcp_create(struct world *world) {
    struct tcp *tcp = world_alloc(world, 1, sizeof *tcp);
    tcp->world = world;
    sweep(tcp);
    return tcp;
}
