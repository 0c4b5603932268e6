/* Works out each member's shares, then places the copies, then picks a primary in each row. */
#include "ring/placement/planner.h"

#include "ring/placement/planner_balance.h"

#include <stdlib.h>

enum { BISECTIONS = 128 }; /* enough for a double's precision at any ratio of 64-bit weights */

static const double rounding_error = 1e-6;

/* A member's share is its weight times a common rate, kept within these. */
struct share_limits {
    double least, most;
};

struct planner {
    const struct plan_member *members;
    uint32_t member_count, vnodes;
    uint32_t holder_count, zone_count; /* of the members with any weight */
    uint16_t zones[RING_MAX_MEMBERS];  /* a zone's number is the index of its first member */
    uint16_t by_zone[RING_MAX_MEMBERS];
    double zone_weights[RING_MAX_MEMBERS];
    struct share_limits limits[RING_MAX_MEMBERS];
    struct quota copy_quotas[RING_MAX_MEMBERS], primary_quotas[RING_MAX_MEMBERS];
};

static void group_by_zone(struct planner *plan) {
    const struct plan_member *members = plan->members;
    bool grouped[RING_MAX_MEMBERS] = {false};
    uint32_t count = 0;
    for (uint32_t first = 0; first < plan->member_count; first++) {
        if (grouped[first]) continue;
        uint32_t end = members[first].zone ? plan->member_count : first + 1;
        for (uint32_t i = first; i < end; i++) {
            if (members[i].zone != members[first].zone) continue;
            grouped[i] = true;
            plan->by_zone[count++] = (uint16_t)i;
            plan->zones[i] = (uint16_t)first;
            plan->zone_weights[first] += (double)members[i].weight;
            plan->holder_count += members[i].weight > 0;
        }
        plan->zone_count += plan->zone_weights[first] > 0;
    }
}

static double share_at(const struct planner *plan, uint32_t member, double rate) {
    double share = rate * (double)plan->members[member].weight;
    return MIN_OF(MAX_OF(share, plan->limits[member].least), plan->limits[member].most);
}

/* With as many zones as slots, no zone has more than one slot in a row. With fewer, none has less.
 * Within that, shares follow the weights. */
static void set_quotas(struct planner *plan, uint32_t slots, struct quota *quotas) {
    for (uint32_t i = 0; i < plan->member_count; i++) {
        double weight = (double)plan->members[i].weight;
        double of_zone =
            weight > 0 ? plan->vnodes * weight / plan->zone_weights[plan->zones[i]] : 0;
        plan->limits[i] = plan->zone_count >= slots ? (struct share_limits){0, of_zone}
                                                    : (struct share_limits){of_zone, plan->vnodes};
    }
    double low = 0;
    double high = plan->vnodes;
    for (int step = 0; step < BISECTIONS; step++) {
        double rate = (low + high) / 2;
        double total = 0;
        for (uint32_t i = 0; i < plan->member_count; i++) total += share_at(plan, i, rate);
        *(total < slots * plan->vnodes ? &low : &high) = rate;
    }
    for (uint32_t i = 0; i < plan->member_count; i++) {
        double share = share_at(plan, i, high);
        quotas[i] = (struct quota){(uint32_t)(share + rounding_error),
                                   (uint32_t)(share + 1 - rounding_error)};
    }
}

static struct balance_task make_task(const struct planner *plan, uint32_t slots,
                                     const struct quota *quotas, const struct plan_row *before) {
    return (struct balance_task){
        .member_count = plan->member_count,
        .row_count = plan->vnodes,
        .slots = slots,
        .least_zones = MIN_OF(slots, plan->zone_count),
        .zones = plan->zones,
        .by_zone = plan->by_zone,
        .quotas = quotas,
        .before = before,
    };
}

static void place_copies(const struct planner *plan, uint32_t copies, const struct plan_row *old,
                         struct plan_row *rows) {
    struct plan_row *before = must_calloc(plan->vnodes, sizeof *before);
    for (uint32_t vnode = 0; vnode < plan->vnodes; vnode++) {
        for (uint32_t i = 0; i < old[vnode].count; i++) {
            uint16_t member = old[vnode].members[i];
            if (member < plan->member_count && plan->members[member].weight)
                before[vnode].members[before[vnode].count++] = member;
        }
    }
    struct balance_task task = make_task(plan, copies, plan->copy_quotas, before);
    task.primaries = plan->primary_quotas;
    planner_balance(&task, rows);
    free(before);
}

static void pick_primaries(const struct planner *plan, const struct plan_row *old,
                           struct plan_row *rows) {
    struct plan_row *before = must_calloc(plan->vnodes, sizeof *before);
    struct plan_row *primaries = must_calloc(plan->vnodes, sizeof *primaries);
    for (uint32_t vnode = 0; vnode < plan->vnodes; vnode++) {
        uint16_t primary = old[vnode].members[0];
        CHECK(!plan_row_includes(&rows[vnode], RING_NOBODY));
        if (old[vnode].count && plan_row_includes(&rows[vnode], primary))
            before[vnode] = (struct plan_row){1, {primary}};
    }
    struct balance_task task = make_task(plan, 1, plan->primary_quotas, before);
    task.choices = rows;
    planner_balance(&task, primaries);
    for (uint32_t vnode = 0; vnode < plan->vnodes; vnode++) {
        struct plan_row *row = &rows[vnode];
        uint16_t primary = primaries[vnode].members[0];
        if (primary == RING_NOBODY) continue;
        row->members[plan_row_find(row, primary)] = row->members[0];
        row->members[0] = primary;
    }
    free(before);
    free(primaries);
}

void planner_plan(const struct plan_member *members, uint32_t member_count, uint32_t copies,
                  struct plan_row *rows, uint32_t vnodes) {
    CHECK(member_count <= RING_MAX_MEMBERS && vnodes <= RING_VNODES);
    CHECK(copies >= 1 && copies <= RING_MAX_COPIES);
    struct planner *plan = must_calloc(1, sizeof *plan);
    plan->members = members;
    plan->member_count = member_count;
    plan->vnodes = vnodes;
    group_by_zone(plan);
    struct plan_row *planned = must_calloc(vnodes, sizeof *planned);
    if (plan->holder_count) {
        uint32_t slots = MIN_OF(copies, plan->holder_count);
        set_quotas(plan, slots, plan->copy_quotas);
        set_quotas(plan, 1, plan->primary_quotas);
        place_copies(plan, slots, rows, planned);
        pick_primaries(plan, rows, planned);
    }
    memcpy(rows, planned, vnodes * sizeof *rows);
    free(planned);
    free(plan);
}
