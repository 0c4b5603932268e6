/* This is a flow problem, solved by push and relabel. Each member has a target within its quota.
 * Empty slots, and slots beyond a target, are surplus. A member passes surplus on by giving up a
 * slot to another, or by raising its target as another lowers its own. Members are labelled with
 * their distance from one that is short, and surplus is pushed downhill until none can move.
 *
 * The first stage is frugal: no member both gains and loses slots, so what it moves had to move.
 * Only if surplus remains does a second stage allow every move.
 *
 * Slots are visited, and candidates drawn, in a pseudo-random order. That spreads the partners. */
#include "ring/placement/planner_balance.h"

#include "base/hash.h"
#include "base/random.h"

#include <stdlib.h>

enum { UNLABELLED = UINT16_MAX, DRAWS = 3 };

struct balance_node {
    int32_t slots, slots_before, target;
    int32_t least, most; /* of the target, in this stage */
    uint16_t level;
    bool may_gain, may_lose; /* slots that it did not have before, and ones that it had */
};

struct row_slot {
    uint16_t row, place;
};

struct balance {
    const struct balance_task *task;
    struct plan_row *rows;
    struct random random;
    uint16_t nobody;            /* the index of the node in the empty slots */
    struct balance_node *nodes; /* by member, and then `nobody` */
    struct row_slot *order;
    size_t slot_count;
    uint16_t *candidates; /* the members at one level that may gain, in order of zone */
    uint32_t candidate_count;
};

/* A row without one of its nodes. */
struct vacancy {
    uint16_t others[RING_MAX_COPIES], zones[RING_MAX_COPIES];
    uint32_t other_count, zone_count; /* `zones` are those that a candidate must not be in */
};

static bool contains(const uint16_t *list, uint32_t count, uint16_t wanted) {
    for (uint32_t i = 0; i < count; i++)
        if (list[i] == wanted) return true;
    return false;
}

static int32_t surplus(const struct balance_node *node) {
    return node->slots - node->target;
}

static struct vacancy vacate(const struct balance *balance, struct row_slot slot) {
    const struct balance_task *task = balance->task;
    struct vacancy vacancy = {0};
    for (uint32_t place = 0; place < task->slots; place++) {
        uint16_t member = balance->rows[slot.row].members[place];
        if (place == slot.place || member == balance->nobody) continue;
        vacancy.others[vacancy.other_count++] = member;
        if (!contains(vacancy.zones, vacancy.zone_count, task->zones[member]))
            vacancy.zones[vacancy.zone_count++] = task->zones[member];
    }
    uint32_t empty_slots = task->slots - 1 - vacancy.other_count;
    if (vacancy.zone_count + empty_slots >= task->least_zones) vacancy.zone_count = 0;
    return vacancy;
}

static bool fits(const struct balance *balance, const struct vacancy *vacancy, uint16_t member) {
    return !contains(vacancy->others, vacancy->other_count, member) &&
           !contains(vacancy->zones, vacancy->zone_count, balance->task->zones[member]);
}

static void assign(struct balance *balance, struct row_slot slot, uint16_t member) {
    uint16_t *node = &balance->rows[slot.row].members[slot.place];
    balance->nodes[*node].slots--;
    balance->nodes[member].slots++;
    *node = member;
}

/* At level 0 a member takes only what it is short of. */
static bool takes_at(const struct balance *balance, uint16_t member, uint16_t level) {
    const struct balance_node *node = &balance->nodes[member];
    return node->level == level && (level || surplus(node) < 0);
}

static void list_candidates(struct balance *balance, uint16_t level) {
    balance->candidate_count = 0;
    for (uint32_t i = 0; i < balance->task->member_count; i++) {
        uint16_t member = balance->task->by_zone[i];
        if (takes_at(balance, member, level) && balance->nodes[member].may_gain)
            balance->candidates[balance->candidate_count++] = member;
    }
}

/* Of two members, the one that lacks the greater part of its target. The first may be `nobody`. */
static uint16_t needier(const struct balance *balance, uint16_t first, uint16_t second) {
    const struct balance_node *a = &balance->nodes[first];
    const struct balance_node *b = &balance->nodes[second];
    return first == balance->nobody || surplus(b) * a->target < surplus(a) * b->target ? second
                                                                                       : first;
}

static uint32_t skip_zone(const struct balance *balance, uint32_t index) {
    const uint16_t *zones = balance->task->zones;
    uint16_t zone = zones[balance->candidates[index]];
    for (uint32_t end = balance->candidate_count; index < end;) {
        uint32_t middle = (index + end) / 2;
        if (zones[balance->candidates[middle]] == zone)
            index = middle + 1;
        else
            end = middle;
    }
    return index;
}

static uint16_t draw_candidate(struct balance *balance, const struct vacancy *vacancy) {
    uint16_t first = balance->nobody;
    for (uint32_t i = 0; i < balance->candidate_count && first == balance->nobody;) {
        uint16_t member = balance->candidates[i];
        if (fits(balance, vacancy, member)) first = member;
        bool barred = contains(vacancy->zones, vacancy->zone_count, balance->task->zones[member]);
        i = barred ? skip_zone(balance, i) : i + 1;
    }
    if (first == balance->nobody || balance->candidate_count == 1) return first;
    uint16_t best = balance->nobody;
    for (uint32_t tries = 0, drawn = 0; tries < 4 * DRAWS && drawn < DRAWS; tries++) {
        uint16_t member =
            balance->candidates[random_below(&balance->random, balance->candidate_count)];
        if (!fits(balance, vacancy, member)) continue;
        best = needier(balance, best, member);
        drawn++;
    }
    return best == balance->nobody ? first : best;
}

/* A member at `level` that may have this slot, or `nobody`. One that was in the row before comes
 * first, as that undoes a move. */
static uint16_t find_candidate(struct balance *balance, struct row_slot slot, uint16_t level) {
    const struct balance_task *task = balance->task;
    const struct plan_row *before = &task->before[slot.row];
    uint16_t giver = balance->rows[slot.row].members[slot.place];
    if (!balance->nodes[giver].may_lose && plan_row_includes(before, giver)) return balance->nobody;
    struct vacancy vacancy = vacate(balance, slot);
    for (uint32_t i = 0; i < before->count; i++) {
        uint16_t member = before->members[i];
        if (takes_at(balance, member, level) && fits(balance, &vacancy, member)) return member;
    }
    if (!task->choices) return draw_candidate(balance, &vacancy);
    uint16_t best = balance->nobody;
    for (uint32_t i = 0; i < task->choices[slot.row].count; i++) {
        uint16_t member = task->choices[slot.row].members[i];
        if (takes_at(balance, member, level) && balance->nodes[member].may_gain)
            best = needier(balance, best, member);
    }
    return best;
}

static struct balance_node *node_in(const struct balance *balance, struct row_slot slot) {
    return &balance->nodes[balance->rows[slot.row].members[slot.place]];
}

/* The first member from `member` on that is at `level` and can lower its target, or `nobody`. */
static uint16_t find_lowerer(const struct balance *balance, uint16_t member, uint16_t level) {
    for (; member < balance->nobody; member++) {
        const struct balance_node *node = &balance->nodes[member];
        if (takes_at(balance, member, level) && node->target > node->least) break;
    }
    return member;
}

/* Labels those who can pass surplus to `level`. Returns whether there were any. */
static bool label_above(struct balance *balance, uint16_t level) {
    bool any = false;
    if (find_lowerer(balance, 0, level) != balance->nobody) {
        for (uint16_t member = 0; member < balance->nobody; member++) {
            struct balance_node *node = &balance->nodes[member];
            if (node->level != UNLABELLED || node->target == node->most) continue;
            node->level = (uint16_t)(level + 1);
            any = true;
        }
    }
    list_candidates(balance, level);
    for (size_t i = 0; i < balance->slot_count; i++) {
        struct balance_node *node = node_in(balance, balance->order[i]);
        if (node->level != UNLABELLED ||
            find_candidate(balance, balance->order[i], level) == balance->nobody)
            continue;
        node->level = (uint16_t)(level + 1);
        any = true;
    }
    return any;
}

/* Labels outwards until all surplus is reached. Returns the highest level with any, or 0. */
static uint16_t label(struct balance *balance) {
    for (uint32_t i = 0; i <= balance->nobody; i++)
        balance->nodes[i].level = surplus(&balance->nodes[i]) < 0 ? 0 : UNLABELLED;
    for (uint16_t level = 0;; level++) {
        uint16_t highest = 0;
        bool all_reached = true;
        for (uint32_t i = 0; i <= balance->nobody; i++) {
            const struct balance_node *node = &balance->nodes[i];
            if (surplus(node) <= 0) continue;
            if (node->level == UNLABELLED)
                all_reached = false;
            else
                highest = MAX_OF(highest, node->level);
        }
        if (all_reached || !label_above(balance, level)) return highest;
    }
}

static bool gives_to(const struct balance_node *node, uint16_t level) {
    return node->level == level + 1 && surplus(node) > 0;
}

static void push_down_to(struct balance *balance, uint16_t level) {
    uint16_t lowerer = 0;
    for (uint16_t member = 0; member < balance->nobody; member++) {
        struct balance_node *node = &balance->nodes[member];
        if (!gives_to(node, level) || node->target == node->most) continue;
        lowerer = find_lowerer(balance, lowerer, level);
        if (lowerer == balance->nobody) break;
        node->target++;
        balance->nodes[lowerer].target--;
    }
    list_candidates(balance, level);
    for (size_t i = 0; i < balance->slot_count; i++) {
        if (!gives_to(node_in(balance, balance->order[i]), level)) continue;
        uint16_t candidate = find_candidate(balance, balance->order[i], level);
        if (candidate == balance->nobody) continue;
        assign(balance, balance->order[i], candidate);
        if (!takes_at(balance, candidate, level)) list_candidates(balance, level);
    }
}

static void run_stage(struct balance *balance) {
    for (uint16_t level = label(balance); level; level = label(balance))
        while (level-- > 0) push_down_to(balance, level);
}

static void shuffle_slots(struct balance *balance) {
    uint32_t slots = balance->task->slots;
    for (uint32_t i = 0; i < balance->slot_count; i++) {
        uint32_t other = random_below(&balance->random, i + 1);
        balance->order[i] = balance->order[other];
        balance->order[other] = (struct row_slot){(uint16_t)(i / slots), (uint16_t)(i % slots)};
    }
}

/* Gives each row the members that it had before, as far as the row's rules allow. */
static void keep_slots(struct balance *balance) {
    const struct balance_task *task = balance->task;
    balance->nodes[balance->nobody].slots = (int32_t)balance->slot_count;
    for (uint32_t row = 0; row < task->row_count; row++) {
        balance->rows[row] = (struct plan_row){.count = (uint16_t)task->slots};
        for (uint32_t place = 0; place < task->slots; place++)
            balance->rows[row].members[place] = balance->nobody;
        struct row_slot slot = {(uint16_t)row, 0};
        for (uint32_t i = 0; i < task->before[row].count; i++) {
            uint16_t member = task->before[row].members[i];
            balance->nodes[member].slots_before++;
            if (slot.place == task->slots) continue;
            struct vacancy vacancy = vacate(balance, slot);
            if (!fits(balance, &vacancy, member)) continue;
            assign(balance, slot, member);
            slot.place++;
        }
    }
}

/* Sorts the slots into the order in which their members give them up: primary slots beyond a
 * member's quota, then backup slots, then the other primary slots. A newcomer thus finds its share
 * of primaries in the rows that it takes over, and few other primaries have to move. */
static void rank_slots(struct balance *balance) {
    enum { SPARE_PRIMARY, BACKUP, NEEDED_PRIMARY, RANK_COUNT };
    uint32_t primaries[RING_MAX_MEMBERS + 1] = {0};
    uint8_t *ranks = must_calloc(balance->slot_count, sizeof *ranks);
    for (size_t i = 0; i < balance->slot_count; i++) {
        struct row_slot slot = balance->order[i];
        uint16_t member = balance->rows[slot.row].members[slot.place];
        if (slot.place || member == balance->nobody)
            ranks[i] = BACKUP;
        else if (++primaries[member] <= balance->task->primaries[member].most)
            ranks[i] = NEEDED_PRIMARY;
    }
    struct row_slot *ranked = must_calloc(balance->slot_count, sizeof *ranked);
    size_t count = 0;
    for (int rank = SPARE_PRIMARY; rank < RANK_COUNT; rank++)
        for (size_t i = 0; i < balance->slot_count; i++)
            if (ranks[i] == rank) ranked[count++] = balance->order[i];
    free(balance->order);
    free(ranks);
    balance->order = ranked;
}

/* Each target starts as near to the slots held before as its quota allows. To make their sum right,
 * they then only rise, or only fall. */
static void aim_frugally(struct balance *balance) {
    int32_t missing = (int32_t)balance->slot_count;
    for (uint32_t i = 0; i < balance->nobody; i++) {
        struct balance_node *node = &balance->nodes[i];
        struct quota quota = balance->task->quotas[i];
        node->least = (int32_t)quota.least;
        node->most = (int32_t)quota.most;
        node->target = MIN_OF(MAX_OF(node->slots_before, node->least), node->most);
        missing -= node->target;
    }
    bool rising = missing > 0;
    for (uint32_t i = 0; i < balance->nobody; i++) {
        struct balance_node *node = &balance->nodes[i];
        *(rising ? &node->least : &node->most) = node->target;
        node->may_gain = node->slots_before < node->most;
        node->may_lose = node->slots_before > node->least;
        int32_t target = MIN_OF(MAX_OF(node->target + missing, node->least), node->most);
        missing -= target - node->target;
        node->target = target;
    }
}

static void aim_freely(struct balance *balance) {
    for (uint32_t i = 0; i < balance->nobody; i++) {
        struct balance_node *node = &balance->nodes[i];
        node->least = (int32_t)balance->task->quotas[i].least;
        node->most = (int32_t)balance->task->quotas[i].most;
        node->may_gain = node->most > 0;
        node->may_lose = true;
    }
}

void planner_balance(const struct balance_task *task, struct plan_row *rows) {
    size_t slot_count = (size_t)task->row_count * task->slots;
    struct balance balance = {
        .task = task,
        .rows = rows,
        .random = {hash_bytes(task->before, task->row_count * sizeof *rows, task->slots)},
        .nobody = (uint16_t)task->member_count,
        .nodes = must_calloc(task->member_count + 1, sizeof *balance.nodes),
        .order = must_calloc(slot_count, sizeof *balance.order),
        .slot_count = slot_count,
        .candidates = must_calloc(task->member_count, sizeof *balance.candidates),
    };
    shuffle_slots(&balance);
    keep_slots(&balance);
    if (task->primaries) rank_slots(&balance);
    aim_frugally(&balance);
    run_stage(&balance);
    aim_freely(&balance);
    run_stage(&balance);
    for (size_t i = 0; i < slot_count; i++) {
        uint16_t *node = &rows[balance.order[i].row].members[balance.order[i].place];
        if (*node == balance.nobody) *node = RING_NOBODY;
    }
    free(balance.nodes);
    free(balance.order);
    free(balance.candidates);
}
