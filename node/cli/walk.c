#include "node/cli/walk.h"

#include "base/hash.h"
#include "node/cli/progress.h"
#include "node/items/item_format.h"
#include "node/peer/frame_link.h"
#include "node/system/clock.h"
#include "node/system/entropy.h"
#include "node/transfer/copy_map.h"

#include <stdlib.h>

/* Past the limit, which only a vnode of over eight million keys reaches, a key may come twice. */
enum { FIRST_SLOTS = 1 << 10, MOST_SLOTS = 1 << 24 };

/* The hashes of the present vnode's keys so far, in an open-addressed table. */
struct seen_keys {
    uint64_t *slots;
    size_t capacity, count;
};

static uint64_t *find_slot(const struct seen_keys *seen, uint64_t hash) {
    size_t at = hash & (seen->capacity - 1);
    while (seen->slots[at] && seen->slots[at] != hash) at = (at + 1) & (seen->capacity - 1);
    return &seen->slots[at];
}

static void grow(struct seen_keys *seen) {
    struct seen_keys old = *seen;
    seen->capacity = old.capacity ? 2 * old.capacity : FIRST_SLOTS;
    seen->slots = must_calloc(seen->capacity, sizeof *seen->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i]) *find_slot(seen, old.slots[i]) = old.slots[i];
    free(old.slots);
}

static bool see_first_time(struct seen_keys *seen, uint64_t hash) {
    if (seen->count >= seen->capacity / 2 && seen->capacity < MOST_SLOTS) grow(seen);
    uint64_t *slot = find_slot(seen, hash);
    if (*slot) return false;
    if (seen->count < seen->capacity / 2) {
        *slot = hash;
        seen->count++;
    }
    return true;
}

enum { MOST_FIRST_PAGES = 64, KEY_PAGES_PER_NODE = CALLS_PER_TOOL, VALUE_PAGES_PER_NODE = 4 };

_Static_assert(VALUE_PAGES_PER_NODE <= FRAME_QUEUE_BYTES / DOWNLOAD_PIECE_BYTES,
               "a node closes a link on which more answers wait");

/* The first page of each copy of the next few vnodes, which is often all of it. */
struct first_pages {
    struct remote_question all[MOST_FIRST_PAGES];
    uint32_t count, end_vnode;
    uint64_t wall_ms; /* when they were asked for */
};

struct walker {
    struct walk *walk;
    struct remote *remote;
    struct ring *ring; /* every vnode that is left has lasted from the start until this one */
    uint32_t vnode;
    uint64_t seed;
    struct seen_keys seen;
    struct first_pages ahead;
    struct buffer page;
    struct progress_line progress;
    enum outcome outcome; /* once it is not OUTCOME_OK, the walk is over */
};

static void pass_page(struct walker *walker, uint64_t wall_ms) {
    struct walk *walk = walker->walk;
    struct wire_reader items = wire_read(buffer_data(&walker->page), buffer_size(&walker->page));
    for (struct record item; walker->outcome == OUTCOME_OK && item_read(&items, &item);) {
        uint64_t hash = hash_bytes(item.key.data, item.key.size, walker->seed);
        if (!see_first_time(&walker->seen, MAX_OF(hash, 1))) continue;
        walk->count++;
        walker->outcome = walk->each(walk->context, &item, wall_ms);
    }
    if (items.failed)
        walker->outcome = cli_fail(walker->remote->cli, OUTCOME_NO, "a node's answer is damaged");
    if (!walk->hides_progress)
        progress_show(&walker->progress, walk->count, walker->vnode, walker->ring->vnodes);
}

static struct transfer_request begin_scan(const struct walker *walker, uint32_t vnode,
                                          const struct ring_copy *copy) {
    const char *prefix = walker->walk->prefix;
    return (struct transfer_request){
        .kind = TRANSFER_SCAN,
        .boot_id = walker->ring->members[copy->member].boot_id,
        .vnode = vnode,
        .replica_epoch = copy->replica_epoch,
        .prefix = {.data = prefix, .size = prefix ? (uint32_t)strlen(prefix) : 0},
        .keys_only = walker->walk->keys_only};
}

/* Plans to ask for what scan_vnode will want. Returns whether there is room for another vnode. */
static bool plan_first_pages(struct walker *walker, uint32_t vnode) {
    struct first_pages *ahead = &walker->ahead;
    const struct placement *placement = &walker->ring->current[vnode];
    bool keys_only = walker->walk->keys_only;
    uint32_t most_of_one_node = 0;
    for (uint32_t i = 0; i < placement->count; i++) {
        const struct ring_copy *copy = &placement->copies[i];
        if (!copy->in_sync || !remote_can_ask(walker->remote, copy->member)) continue;
        struct remote_question *question = &ahead->all[ahead->count++];
        question->member = copy->member;
        question->request = begin_scan(walker, vnode, copy);
        uint32_t of_this_node = 0;
        for (uint32_t j = 0; j < ahead->count; j++)
            of_this_node += ahead->all[j].member == copy->member;
        most_of_one_node = MAX_OF(most_of_one_node, of_this_node);
        if (!keys_only) break;
    }
    return ahead->count + RING_COPY_SLOTS <= MOST_FIRST_PAGES &&
           most_of_one_node < (keys_only ? KEY_PAGES_PER_NODE : VALUE_PAGES_PER_NODE);
}

static void ask_ahead(struct walker *walker) {
    struct first_pages *ahead = &walker->ahead;
    ahead->count = 0;
    for (bool has_room = true; has_room && ahead->end_vnode < walker->ring->vnodes;)
        has_room = plan_first_pages(walker, ahead->end_vnode++);
    ahead->wall_ms = clock_wall_us() / 1000;
    remote_ask_together(walker->remote, ahead->all, ahead->count);
}

/* `*wall_ms` is when the page was asked for. */
static bool get_page(struct walker *walker, uint32_t member, struct transfer_request request,
                     struct transfer_reply *reply, uint64_t *wall_ms) {
    const struct first_pages *ahead = &walker->ahead;
    for (uint32_t i = 0; i < ahead->count && !request.cursor; i++) {
        const struct transfer_request *asked = &ahead->all[i].request;
        if (!ahead->all[i].is_answered || asked->vnode != request.vnode ||
            asked->boot_id != request.boot_id || asked->replica_epoch != request.replica_epoch)
            continue;
        *reply = ahead->all[i].reply;
        *wall_ms = ahead->wall_ms;
        return true;
    }
    struct remote *remote = walker->remote;
    if (!remote_can_ask(remote, member)) return false;
    *wall_ms = clock_wall_us() / 1000;
    enum transfer_verdict verdict = remote_ask(remote, member, request, reply);
    if (verdict == TRANSFER_FORBIDDEN)
        walker->outcome = cli_fail(remote->cli, OUTCOME_NO, "a node forbids listing keys (-X)");
    return verdict == TRANSFER_DONE;
}

/* Returns whether it reached the copy's end. */
static bool scan_copy(struct walker *walker, const struct ring_copy *copy) {
    struct transfer_request request = begin_scan(walker, walker->vnode, copy);
    do {
        uint64_t wall_ms = 0;
        struct transfer_reply reply;
        if (!get_page(walker, copy->member, request, &reply, &wall_ms)) return false;
        buffer_clear(&walker->page);
        buffer_append(&walker->page, reply.bytes.data, reply.bytes.size);
        pass_page(walker, wall_ms);
        request.cursor = reply.cursor;
    } while (request.cursor && walker->outcome == OUTCOME_OK);
    return walker->outcome == OUTCOME_OK;
}

static bool scan_vnode(struct walker *walker) {
    const struct placement *placement = &walker->ring->current[walker->vnode];
    bool needs_all = walker->walk->keys_only;
    for (uint32_t i = 0; i < placement->count && walker->outcome == OUTCOME_OK; i++)
        if (placement->copies[i].in_sync && scan_copy(walker, &placement->copies[i]) != needs_all)
            return !needs_all;
    return needs_all && placement->count;
}

static void follow_ring(struct walker *walker) {
    struct ring *ring = walker->remote->ring;
    if (ring == walker->ring) return;
    uint32_t lost = 0;
    for (uint32_t vnode = walker->vnode; vnode < ring->vnodes; vnode++)
        lost += !copy_map_has_lasted(walker->ring, ring, vnode);
    if (lost)
        walker->outcome =
            cli_fail(walker->remote->cli, OUTCOME_NO,
                     "every node that held %u of the vnodes went away before they were read", lost);
    ring_drop(walker->ring);
    walker->ring = ring_hold(ring);
}

enum outcome walk_run(struct walk *walk, struct remote *remote) {
    struct walker walker = {
        .walk = walk, .remote = remote, .ring = ring_hold(remote->ring), .seed = entropy_draw()};
    while (walker.outcome == OUTCOME_OK && walker.vnode < walker.ring->vnodes) {
        failure_set(&remote->last_failure, "a vnode cannot be read; see `warmring status`");
        if (walker.vnode == walker.ahead.end_vnode) ask_ahead(&walker);
        if (scan_vnode(&walker)) {
            remote_note_progress(remote);
            free(walker.seen.slots);
            walker.seen = (struct seen_keys){0};
            walker.vnode++;
        } else if (walker.outcome == OUTCOME_OK) {
            walker.outcome = remote_await_healing(remote);
        }
        if (walker.outcome == OUTCOME_OK) follow_ring(&walker);
    }
    progress_end(&walker.progress);
    free(walker.seen.slots);
    for (size_t i = 0; i < MOST_FIRST_PAGES; i++) buffer_free(&walker.ahead.all[i].bytes);
    buffer_free(&walker.page);
    ring_drop(walker.ring);
    return walker.outcome;
}
