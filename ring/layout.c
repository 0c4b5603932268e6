#include "ring/layout.h"

#include <stdlib.h>

struct layout *layout_create(const struct cluster_settings *settings) {
    struct layout *layout = must_calloc(1, sizeof *layout);
    layout->settings = *settings;
    layout->members = must_calloc(1, sizeof *layout->members);
    layout->placements = must_calloc(settings->vnodes, sizeof *layout->placements);
    layout->plan = must_calloc(settings->vnodes, sizeof *layout->plan);
    return layout;
}

static void *duplicate(const void *items, size_t count, size_t size) {
    return memcpy(must_realloc(NULL, count + 1, size), items, count * size);
}

struct layout *layout_copy(const struct layout *layout) {
    struct layout *copy = duplicate(layout, 1, sizeof *layout);
    uint32_t vnodes = layout->settings.vnodes;
    copy->members = duplicate(layout->members, layout->member_count, sizeof *copy->members);
    copy->placements = duplicate(layout->placements, vnodes, sizeof *copy->placements);
    copy->plan = duplicate(layout->plan, vnodes, sizeof *copy->plan);
    copy->tallies = NULL;
    return copy;
}

void layout_destroy(struct layout *layout) {
    if (!layout) return;
    free(layout->members);
    free(layout->placements);
    free(layout->plan);
    free(layout->tallies);
    free(layout);
}

uint16_t layout_find(const struct layout *layout, uint64_t node_id) {
    for (uint16_t i = 0; i < layout->member_count; i++)
        if (layout->members[i].node_id == node_id) return i;
    return RING_NOBODY;
}

uint16_t layout_find_name(const struct layout *layout, const char *name) {
    uint16_t found = RING_NOBODY;
    for (uint16_t i = 0; i < layout->member_count; i++) {
        const struct member *member = &layout->members[i];
        if (!member->node_id || strcmp(member->profile.name, name) != 0) continue;
        if (member->up_since) return i;
        found = i;
    }
    return found;
}

uint16_t layout_grow(struct layout *layout) {
    uint16_t index = layout->member_count;
    if (index == RING_MAX_MEMBERS) return RING_NOBODY;
    layout->members = must_realloc(layout->members, ++layout->member_count, sizeof(struct member));
    layout->members[index] = (struct member){0};
    return index;
}

/* One boot has one profile. */
static bool member_equal(const struct member *a, const struct member *b) {
    return a->node_id == b->node_id && a->boot_id == b->boot_id && a->up_since == b->up_since &&
           a->leaving == b->leaving && a->drained == b->drained && a->benched == b->benched &&
           a->fault == b->fault;
}

bool layout_same_members(const struct layout *a, const struct layout *b) {
    if (a->member_count != b->member_count || a->settings.copies != b->settings.copies ||
        a->copies_ordered != b->copies_ordered || !voters_equal(&a->voters, &b->voters))
        return false;
    for (uint16_t i = 0; i < a->member_count; i++)
        if (!member_equal(&a->members[i], &b->members[i])) return false;
    return true;
}

bool placement_equal(const struct placement *a, const struct placement *b) {
    if (a->reign != b->reign || a->count != b->count) return false;
    for (uint32_t i = 0; i < a->count; i++) {
        const struct ring_copy *x = &a->copies[i];
        const struct ring_copy *y = &b->copies[i];
        if (x->since != y->since || x->member != y->member || x->in_sync != y->in_sync)
            return false;
    }
    return true;
}

static void put_member(struct buffer *buffer, const struct member *member) {
    wire_put_uint(buffer, member->node_id);
    if (!member->node_id) return;
    wire_put_uint(buffer, member->boot_id);
    profile_put(buffer, &member->profile);
    wire_put_uint(buffer, member->up_since);
    wire_put_uint(buffer, member->leaving);
    wire_put_uint(buffer, member->drained);
    wire_put_uint(buffer, member->benched);
    wire_put_uint(buffer, member->fault);
}

static struct member get_member(struct wire_reader *reader, uint32_t epoch) {
    struct member member = {.node_id = wire_get_uint(reader, UINT64_MAX)};
    if (!member.node_id) return member;
    member.boot_id = wire_get_uint(reader, UINT64_MAX);
    member.profile = profile_get(reader);
    member.up_since = (uint32_t)wire_get_uint(reader, epoch);
    member.leaving = wire_get_uint(reader, 1);
    member.drained = wire_get_uint(reader, 1);
    member.benched = wire_get_uint(reader, 1);
    member.fault = (enum member_fault)wire_get_uint(reader, FAULT_LEFT);
    return member;
}

static void put_vnode(struct buffer *buffer, const struct layout *layout, uint32_t vnode) {
    const struct placement *placement = &layout->placements[vnode];
    wire_put_uint(buffer, placement->reign);
    wire_put_uint(buffer, placement->count);
    for (uint32_t i = 0; i < placement->count; i++) {
        const struct ring_copy *copy = &placement->copies[i];
        wire_put_uint(buffer, copy->since);
        wire_put_uint(buffer, copy->member * 2U + copy->in_sync);
    }
    const struct plan_row *row = &layout->plan[vnode];
    wire_put_uint(buffer, row->count);
    for (uint16_t i = 0; i < row->count; i++) wire_put_uint(buffer, row->members[i]);
}

static void get_vnode(struct wire_reader *reader, struct layout *layout, uint32_t vnode) {
    struct placement *placement = &layout->placements[vnode];
    *placement = (struct placement){.reign = (uint32_t)wire_get_uint(reader, layout->epoch)};
    placement->count = (uint32_t)wire_get_count(reader, RING_COPY_SLOTS);
    for (uint32_t i = 0; i < placement->count; i++) {
        uint32_t since = (uint32_t)wire_get_uint(reader, layout->epoch);
        uint64_t holder = wire_get_uint(reader, 2 * RING_MAX_MEMBERS);
        placement->copies[i] = (struct ring_copy){since, (uint16_t)(holder / 2), holder % 2};
    }
    struct plan_row *row = &layout->plan[vnode];
    *row = (struct plan_row){.count = (uint16_t)wire_get_count(reader, RING_MAX_COPIES)};
    for (uint16_t i = 0; i < row->count; i++)
        row->members[i] = (uint16_t)wire_get_uint(reader, RING_MAX_MEMBERS);
}

static bool same_vnode(const struct layout *a, const struct layout *b, uint32_t vnode) {
    const struct plan_row *x = &a->plan[vnode];
    const struct plan_row *y = &b->plan[vnode];
    return placement_equal(&a->placements[vnode], &b->placements[vnode]) && x->count == y->count &&
           memcmp(x->members, y->members, x->count * sizeof *x->members) == 0;
}

/* Changed members, then changed vnodes: each follows its index plus one, and 0 ends the list. */
void layout_put(struct buffer *buffer, const struct layout *base, const struct layout *layout) {
    wire_put_uint(buffer, layout->epoch);
    settings_put(buffer, &layout->settings);
    wire_put_uint(buffer, layout->copies_ordered);
    voters_put(buffer, &layout->voters);
    wire_put_uint(buffer, layout->member_count);
    for (uint16_t i = 0; i < layout->member_count; i++) {
        if (base && i < base->member_count && member_equal(&base->members[i], &layout->members[i]))
            continue;
        wire_put_uint(buffer, i + 1U);
        put_member(buffer, &layout->members[i]);
    }
    wire_put_uint(buffer, 0);
    for (uint32_t vnode = 0; vnode < layout->settings.vnodes; vnode++) {
        if (base && same_vnode(base, layout, vnode)) continue;
        wire_put_uint(buffer, vnode + 1);
        put_vnode(buffer, layout, vnode);
    }
    wire_put_uint(buffer, 0);
}

static bool is_up(const struct layout *layout, uint16_t member) {
    return member < layout->member_count && layout->members[member].up_since;
}

/* Counts the vnode in, unless it is ill formed. */
static bool tally_vnode(struct layout *layout, uint32_t vnode) {
    const struct placement *placement = &layout->placements[vnode];
    const struct plan_row *row = &layout->plan[vnode];
    uint32_t in_sync = 0;
    for (uint32_t i = 0; i < placement->count; i++) {
        const struct ring_copy *copy = &placement->copies[i];
        if (!is_up(layout, copy->member) || !copy->since || (i == 0 && !copy->in_sync) ||
            placement_find(placement, copy->member) != copy)
            return false;
        struct tally *tally = &layout->tallies[copy->member];
        tally->primaries += i == 0;
        tally->in_sync += copy->in_sync;
        tally->filling += !copy->in_sync;
        in_sync += copy->in_sync;
    }
    bool in_place = row->count && placement->count == row->count &&
                    placement->copies[0].member == row->members[0];
    for (uint16_t i = 0; i < row->count; i++) {
        struct plan_row earlier = *row;
        earlier.count = i;
        if (!is_up(layout, row->members[i]) || !member_weight(&layout->members[row->members[i]]) ||
            plan_row_includes(&earlier, row->members[i]))
            return false;
        const struct ring_copy *copy = placement_find(placement, row->members[i]);
        bool has_it = copy && copy->in_sync;
        layout->tallies[row->members[i]].planned++;
        layout->tallies[row->members[i]].awaited += !has_it;
        in_place &= has_it;
    }
    layout->misplaced += !in_place;
    layout->exposed += in_sync < row->count;
    return true;
}

static bool tally_all(struct layout *layout) {
    layout->tallies = must_calloc(layout->member_count + 1U, sizeof *layout->tallies);
    layout->misplaced = layout->exposed = layout->unsteady = 0;
    for (uint16_t i = 0; i < layout->member_count; i++) {
        const struct member *member = &layout->members[i];
        layout->unsteady += member->up_since && (member->leaving || member->benched);
    }
    for (uint32_t vnode = 0; vnode < layout->settings.vnodes; vnode++)
        if (!tally_vnode(layout, vnode)) return false;
    return true;
}

struct layout *layout_get(struct wire_reader *reader, const struct layout *base) {
    uint32_t epoch = (uint32_t)wire_get_uint(reader, UINT32_MAX - 1);
    struct cluster_settings settings = settings_get(reader);
    if (base && (epoch != base->epoch + 1 || settings.vnodes != base->settings.vnodes))
        wire_fail(reader);
    if (reader->failed) return NULL;
    struct layout *layout = base ? layout_copy(base) : layout_create(&settings);
    layout->epoch = epoch;
    layout->settings = settings;
    layout->copies_ordered = wire_get_uint(reader, 1);
    layout->voters = voters_get(reader);
    uint64_t member_count = wire_get_uint(reader, RING_MAX_MEMBERS);
    while (layout->member_count < member_count) layout_grow(layout);
    for (uint64_t next; (next = wire_get_uint(reader, member_count));)
        layout->members[next - 1] = get_member(reader, epoch);
    for (uint64_t next; (next = wire_get_uint(reader, settings.vnodes));)
        get_vnode(reader, layout, (uint32_t)next - 1);
    if (!reader->failed && tally_all(layout)) return layout;
    wire_fail(reader);
    layout_destroy(layout);
    return NULL;
}
