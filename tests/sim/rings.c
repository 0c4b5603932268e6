#include "tests/sim/rings.h"

#include <inttypes.h>

struct boot {
    uint64_t boot_id;
    struct node *node;
};

struct rings {
    struct world *world;
    struct buffer epochs; /* the first ring seen of each epoch of each cluster, held */
    struct buffer boots;
    uint64_t cluster_id;  /* the newest */
    uint32_t *emptied_in; /* by vnode: the last epoch that started it empty */
    uint64_t emptied_ns;
    uint32_t settled_epoch; /* of the newest cluster */
    uint32_t verdict_count, change_count;
    event_handler *handler;
    void *subject;
};

struct rings *rings_create(struct world *world) {
    struct rings *rings = world_alloc(world, 1, sizeof *rings);
    rings->world = world;
    rings->emptied_in = world_alloc(world, world->config.vnodes, sizeof(uint32_t));
    return rings;
}

void rings_destroy(struct rings *rings) {
    for (size_t i = 0; i < LIST_COUNT(struct ring *, &rings->epochs); i++)
        ring_drop(LIST_ITEMS(struct ring *, &rings->epochs)[i]);
    buffer_free(&rings->epochs);
    buffer_free(&rings->boots);
}

bool rings_emptied_since(const struct rings *rings, uint32_t vnode, uint64_t cluster_id,
                         uint32_t epoch) {
    return rings->world->may_fork || cluster_id != rings->cluster_id ||
           rings->emptied_in[vnode] > epoch;
}

bool rings_emptied_after(const struct rings *rings, uint64_t at_ns) {
    return rings->emptied_ns > at_ns;
}

uint32_t rings_count_verdicts(const struct rings *rings) {
    return rings->verdict_count;
}

uint32_t rings_count_changes(const struct rings *rings) {
    return rings->change_count;
}

void rings_after_each_epoch(struct rings *rings, event_handler *handler, void *subject) {
    rings->handler = handler;
    rings->subject = subject;
}

struct node *rings_find_node(const struct rings *rings, const struct ring_member *member) {
    const struct boot *boots = LIST_ITEMS(struct boot, &rings->boots);
    for (size_t i = 0; i < LIST_COUNT(struct boot, &rings->boots); i++)
        if (boots[i].boot_id == member->boot_id) return boots[i].node;
    return NULL;
}

/* Epoch UINT32_MAX matches any. */
static const struct ring *find_epoch(const struct rings *rings, uint64_t cluster_id,
                                     uint32_t epoch) {
    for (size_t i = LIST_COUNT(struct ring *, &rings->epochs); i--;) {
        const struct ring *ring = LIST_ITEMS(struct ring *, &rings->epochs)[i];
        if (ring->cluster_id == cluster_id && (epoch == UINT32_MAX || ring->epoch == epoch))
            return ring;
    }
    return NULL;
}

static bool placements_equal(const struct placement *a, const struct placement *b) {
    if (a->count != b->count || a->primary_term != b->primary_term) return false;
    for (uint32_t i = 0; i < a->count; i++)
        if (a->copies[i].member != b->copies[i].member ||
            a->copies[i].replica_epoch != b->copies[i].replica_epoch ||
            a->copies[i].in_sync != b->copies[i].in_sync)
            return false;
    return true;
}

static const char *judge_placement(const struct ring *ring, const struct placement *placement) {
    if (placement->count > RING_COPY_SLOTS) return "too many copies";
    if (placement->count && !placement->copies[0].in_sync) return "the primary is not in sync";
    if (placement->primary_term > ring->epoch) return "a term from the future";
    for (uint32_t i = 0; i < placement->count; i++) {
        const struct ring_copy *copy = &placement->copies[i];
        if (copy->member >= ring->member_count || !ring->members[copy->member].node_id)
            return "a copy on no member";
        if (!copy->replica_epoch || copy->replica_epoch > ring->epoch)
            return "a copy added in no past epoch";
        if (placement_find(placement, copy->member) != copy) return "two copies on one member";
    }
    return NULL;
}

static bool starts_empty(const struct placement *placement) {
    return placement->count && placement->copies[0].replica_epoch == placement->primary_term;
}

static const char *judge_step(const struct placement *before, const struct placement *after,
                              uint32_t epoch) {
    bool emptied = starts_empty(after) && after->primary_term == epoch;
    for (uint32_t i = 0; i < after->count; i++) {
        const struct ring_copy *copy = &after->copies[i];
        const struct ring_copy *old = placement_find(before, copy->member);
        if (old && old->replica_epoch == copy->replica_epoch) {
            if (old->in_sync && !copy->in_sync) return "a copy went back to filling";
            if (!i && !old->in_sync) return "a filling copy became the primary";
            if (emptied) return "an old copy outlived its vnode's emptying";
        } else if (copy->replica_epoch != epoch) {
            return "a new copy is dated to another epoch";
        } else if (copy->in_sync && (i || !emptied)) {
            return "a new copy is in sync";
        } else if (old && !copy->in_sync) {
            return "a copy was removed and added in one epoch";
        }
    }
    bool moved = !before->count || before->copies[0].member != after->copies[0].member;
    if (after->count && moved && after->primary_term != epoch)
        return "a new primary has an old term";
    return NULL;
}

static const char *judge_against(const struct ring *earlier, const struct ring *ring,
                                 uint32_t vnode) {
    const struct placement *before = &earlier->current[vnode];
    if (ring->previous != ring->current && !placements_equal(before, &ring->previous[vnode]))
        return "`previous` is not the epoch before";
    for (uint32_t i = 0; i < before->count; i++) {
        uint16_t member = before->copies[i].member;
        bool named = placement_find(&ring->previous[vnode], member) ||
                     placement_find(&ring->current[vnode], member);
        if (named && earlier->members[member].boot_id != ring->members[member].boot_id &&
            !ring->members[member].has_resumed)
            return "an index in use went to another boot";
    }
    return judge_step(before, &ring->current[vnode], ring->epoch);
}

static const char *judge_vnode(const struct ring *ring, uint32_t vnode, const struct ring *twin,
                               const struct ring *earlier) {
    if (twin)
        return placements_equal(&twin->current[vnode], &ring->current[vnode])
                   ? NULL
                   : "nodes disagree about this epoch";
    const char *fault = judge_placement(ring, &ring->current[vnode]);
    if (!fault) fault = judge_placement(ring, &ring->previous[vnode]);
    if (!fault && earlier) fault = judge_against(earlier, ring, vnode);
    return fault;
}

static void trace_member(struct buffer *line, const struct rings *rings, const struct ring *ring,
                         uint16_t member) {
    const struct node *node = rings_find_node(rings, &ring->members[member]);
    buffer_printf(line, "%c%u", node ? 'n' : 'm', node ? node->index : member);
}

/* A filling copy has a ~. An away copy follows a /, and has its depth if it is a last one. */
static void trace_placements(const struct rings *rings, const struct ring *ring,
                             const struct ring *earlier) {
    struct buffer line = {0};
    for (uint32_t vnode = 0; vnode < ring->vnodes; vnode++) {
        const struct placement *placement = &ring->current[vnode];
        if (earlier && placements_equal(placement, &earlier->current[vnode])) continue;
        buffer_printf(&line, " v%u%s=", vnode,
                      starts_empty(placement) && placement->primary_term == ring->epoch ? "(empty)"
                                                                                        : "");
        for (uint32_t i = 0; i < placement->count; i++) {
            if (i) buffer_printf(&line, ",");
            trace_member(&line, rings, ring, placement->copies[i].member);
            if (!placement->copies[i].in_sync) buffer_printf(&line, "~");
        }
        for (uint32_t i = 0; i < ring->away[vnode].count; i++) {
            const struct away_copy *copy = &ring->away[vnode].copies[i];
            buffer_printf(&line, "/");
            trace_member(&line, rings, ring, copy->member);
            if (copy->is_last) buffer_printf(&line, "@%u", copy->depth);
        }
    }
    TRACE(rings->world, "EPOCH %u:%.*s", ring->epoch, (int)buffer_size(&line),
          buffer_size(&line) ? buffer_data(&line) : "");
    buffer_free(&line);
}

static void count_verdicts(struct rings *rings, const struct ring *last, const struct ring *ring) {
    for (uint32_t i = 0; i < last->member_count; i++)
        rings->verdict_count +=
            last->members[i].up_since &&
            (i >= ring->member_count || ring->members[i].up_since != last->members[i].up_since);
}

static void note_change(struct rings *rings) {
    rings->change_count++;
    if (rings->handler)
        world_post(rings->world, rings->world->now_ns, rings->handler, rings->subject);
}

/* Whether the vnode's last copy is on a node that was told to stop, and will save it. */
static bool leaves_in_a_file(const struct rings *rings, const struct ring *ring, uint32_t vnode) {
    const struct away_copies *away = &ring->away[vnode];
    for (uint32_t i = 0; i < away->count; i++) {
        const struct node *node = rings_find_node(rings, &ring->members[away->copies[i].member]);
        if (away->copies[i].is_last && node && node->saves_items && node->process &&
            node->process->leaving)
            return true;
    }
    return false;
}

static void note_new_epoch(struct rings *rings, struct ring *ring) {
    struct world *world = rings->world;
    const struct ring *last = find_epoch(rings, ring->cluster_id, UINT32_MAX);
    if (last && last->epoch < ring->epoch) count_verdicts(rings, last, ring);
    if (!last) {
        if (world->service > SERVICE_NONE) world_fail(world, "lost data: the cluster re-formed");
        rings->cluster_id = ring->cluster_id;
        rings->settled_epoch = 0;
        memset(rings->emptied_in, 0, ring->vnodes * sizeof(uint32_t));
    }
    note_change(rings);
    ring_hold(ring);
    buffer_append(&rings->epochs, (const void *)&ring, sizeof(struct ring *));
    if (ring->cluster_id != rings->cluster_id) return;
    for (uint32_t vnode = 0; vnode < ring->vnodes; vnode++) {
        const struct placement *placement = &ring->current[vnode];
        if (!starts_empty(placement) || placement->primary_term <= rings->emptied_in[vnode])
            continue;
        rings->emptied_in[vnode] = placement->primary_term;
        rings->emptied_ns = world->now_ns;
        if (world->service > SERVICE_NONE && !leaves_in_a_file(rings, ring, vnode))
            world_fail(world, "lost data: epoch %u empties v%u", placement->primary_term, vnode);
    }
}

static const char *judge_succession(const struct ring *last, const struct ring *ring) {
    if (ring->self != RING_NOBODY && ring->self >= ring->member_count) return "no such self";
    if (!last || ring->cluster_id != last->cluster_id) return NULL;
    if (ring->epoch < last->epoch) return "the epoch fell";
    if (ring->epoch == last->epoch && last->previous == last->current &&
        ring->previous != ring->current)
        return "a settled epoch came unsettled";
    return NULL;
}

static void check_self(struct rings *rings, struct process *process, const struct ring *ring) {
    if (ring->self == RING_NOBODY) return;
    const struct ring_member *self = &ring->members[ring->self];
    if (!process->boot_id && !rings_find_node(rings, self)) {
        process->boot_id = self->boot_id;
        buffer_append(&rings->boots, &(struct boot){self->boot_id, process->node},
                      sizeof(struct boot));
    }
    if (process->boot_id != self->boot_id)
        world_fail(rings->world, "bad ring: n%u takes itself for another boot",
                   process->node->index);
}

static bool holds_a_copy(const struct ring *ring) {
    for (uint32_t vnode = 0; vnode < ring->vnodes; vnode++)
        if (placement_find(&ring->current[vnode], ring->self) ||
            placement_find(&ring->previous[vnode], ring->self))
            return true;
    return false;
}

void rings_check_lease(const struct process *process) {
    const struct rings *rings = process->world->rings;
    if (process->lease_until_ms <= process_now_ms(process) || process->world->may_fork) return;
    /* A node that has handed everything over tells the voters not to wait for it. */
    if (process->leaving && !holds_a_copy(process->ring)) return;
    for (uint32_t i = 0; i < process->worker_count; i++) {
        const struct worker *worker = &process->workers[i];
        if (worker->cluster_id == rings->cluster_id && worker->epoch < rings->settled_epoch)
            world_fail(process->world, "stale lease: n%u.%u is in epoch %u, and %u has settled",
                       process->node->index, i, worker->epoch, rings->settled_epoch);
    }
}

static void note_settling(struct rings *rings, const struct ring *ring) {
    if (ring->cluster_id != rings->cluster_id || ring->previous != ring->current ||
        ring->epoch <= rings->settled_epoch)
        return;
    rings->settled_epoch = ring->epoch;
    note_change(rings);
    FOR_EACH_NODE (node, rings->world)
        if (node->process) rings_check_lease(node->process);
}

void rings_check(struct process *process, struct ring *ring) {
    struct world *world = process->world;
    struct rings *rings = world->rings;
    uint32_t index = process->node->index;
    TRACE(world, "n%u applies epoch %u%s of cluster %04" PRIx64 "%s", index, ring->epoch,
          ring->previous == ring->current ? " (settled)" : "", ring->cluster_id & 0xffff,
          ring->self == RING_NOBODY ? ", as no member" : "");
    if (world->may_fork) {
        check_self(rings, process, ring);
        return;
    }
    const char *fault = judge_succession(process->ring, ring);
    if (fault) {
        world_fail(world, "bad ring: n%u, epoch %u: %s", index, ring->epoch, fault);
        return;
    }
    check_self(rings, process, ring);
    const struct ring *twin = find_epoch(rings, ring->cluster_id, ring->epoch);
    const struct ring *earlier =
        ring->epoch && !twin ? find_epoch(rings, ring->cluster_id, ring->epoch - 1) : NULL;
    if (!twin && world->config.trace) trace_placements(rings, ring, earlier);
    for (uint32_t vnode = 0; vnode < ring->vnodes && !fault; vnode++) {
        fault = judge_vnode(ring, vnode, twin, earlier);
        if (fault)
            world_fail(world, "bad ring: n%u, epoch %u, v%u: %s", index, ring->epoch, vnode, fault);
    }
    if (!twin && !fault) note_new_epoch(rings, ring);
    note_settling(rings, ring);
}
