#include "replication/copies/vnode.h"

#include "base/random.h"
#include "base/state_machine.h"

static const state_set role_moves[] = {
    [ROLE_BACKUP] = STATE(ROLE_CLOSED),
    [ROLE_CLOSED] = STATE(ROLE_OPEN) | STATE(ROLE_DRAINING),
    [ROLE_OPEN] = STATE(ROLE_CLOSED) | STATE(ROLE_DRAINING),
    [ROLE_DRAINING] = STATE(ROLE_BACKUP),
};

static const state_set replica_moves[] = {
    [REPLICA_IDLE] = STATE(REPLICA_IDLE) | STATE(REPLICA_RESYNCING) | STATE(REPLICA_PROBING) |
                     STATE(REPLICA_FILLING),
    [REPLICA_RESYNCING] = STATE(REPLICA_IDLE) | STATE(REPLICA_RESYNCED),
    [REPLICA_RESYNCED] = STATE(REPLICA_IDLE) | STATE(REPLICA_LIVE),
    [REPLICA_PROBING] = STATE(REPLICA_IDLE) | STATE(REPLICA_PROBED),
    [REPLICA_PROBED] = STATE(REPLICA_IDLE) | STATE(REPLICA_FILLING),
    [REPLICA_FILLING] = STATE(REPLICA_IDLE) | STATE(REPLICA_ENDING),
    [REPLICA_ENDING] = STATE(REPLICA_IDLE) | STATE(REPLICA_LIVE),
    [REPLICA_LIVE] = STATE(REPLICA_IDLE),
};

void vnode_set_role(struct vnode *vnode, enum vnode_role role) {
    STATE_CHECK_MOVE(role_moves, vnode->role, role);
    CHECK((role == ROLE_CLOSED || role == ROLE_OPEN) == (vnode->primary_term != 0));
    CHECK(role != ROLE_BACKUP || !vnode->waiting.first);
    vnode->role = (uint8_t)role;
}

void replica_set_phase(struct replica *replica, enum replica_phase phase) {
    STATE_CHECK_MOVE(replica_moves, replica->phase, phase);
    CHECK((phase == REPLICA_IDLE) == !replica->link);
    replica->phase = (uint8_t)phase;
}

struct replica *vnode_replica_on(struct vnode *vnode, const struct link *link) {
    FOR_EACH_REPLICA (replica, vnode)
        if (replica->link == link) return replica;
    return NULL;
}

uint64_t vnode_next_token(const struct worker_core *core, const struct vnode *vnode) {
    store_lock(core->store, vnode->number);
    uint64_t token = store_next_token(core->store, vnode->number);
    store_unlock(core->store, vnode->number);
    return token;
}

void vnode_raise_token(const struct worker_core *core, const struct vnode *vnode,
                       uint64_t next_token) {
    store_lock(core->store, vnode->number);
    store_raise_token(core->store, vnode->number, next_token);
    store_unlock(core->store, vnode->number);
}

/* If every other copy is lost, nobody knows the vnode's last token. The wall clock is usually past
 * it. If our own count is past the clock, those copies may have gone on from that very count, so
 * leave it by an arbitrary distance. */
void vnode_leave_old_tokens(const struct worker_core *core, const struct vnode *vnode) {
    enum { TOKEN_SCATTER = 1 << 30 };
    uint64_t own = vnode_next_token(core, vnode);
    uint64_t distance = random_below(&(struct random){core->wall_us}, TOKEN_SCATTER);
    vnode_raise_token(core, vnode, own > core->wall_us ? own + distance : core->wall_us);
}

struct flush_state vnode_get_flush(const struct worker_core *core, const struct vnode *vnode) {
    struct flush_state flush = {.count = vnode->flush_count};
    if (vnode->flush_ms != STORE_NEVER)
        flush.due_in_ms = vnode->flush_ms > core->now_ms ? vnode->flush_ms - core->now_ms : 1;
    return flush;
}
