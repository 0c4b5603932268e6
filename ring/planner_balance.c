/* This is a flow problem, solved by push and relabel. Each member has a target within its quota.
 * Empty seats, and seats beyond a target, are surplus. A member passes surplus on by giving up a
 * seat to another, or by raising its target as another lowers its own. Members are labelled with
 * their distance from one that is short, and surplus is pushed downhill until none can move.
 *
 * The first stage is frugal: no member both gains and loses seats, so what it moves had to move.
 * Only if surplus remains does a second stage allow every move.
 *
 * Seats are visited, and takers drawn, in a pseudo-random order. That spreads the partners. */
#include "ring/planner_balance.h"

#include "base/hash.h"
#include "base/random.h"

#include <stdlib.h>

enum { UNLABELLED = UINT16_MAX, DRAWS = 3 };

struct sitter {
    int32_t seats, seats_before, target;
    int32_t least, most; /* of the target, in this stage */
    uint16_t level;
    bool may_gain, may_lose; /* seats that it did not have before, and ones that it had */
};

struct seat {
    uint16_t row, place;
};

struct balance {
    const struct balance_task *task;
    struct plan_row *rows;
    struct random random;
    uint16_t nobody;        /* the index of the sitter in the empty seats */
    struct sitter *sitters; /* by member, and then `nobody` */
    struct seat *order;
    size_t seat_count;
    uint16_t *takers; /* the members at one level that may gain, in order of zone */
    uint32_t taker_count;
};

/* A row without one of its sitters. */
struct vacancy {
    uint16_t others[RING_MAX_COPIES], zones[RING_MAX_COPIES];
    uint32_t other_count, zone_count; /* `zones` are those that a taker must not be in */
};

static bool contains(const uint16_t *list, uint32_t count, uint16_t wanted) {
    for (uint32_t i = 0; i < count; i++)
        if (list[i] == wanted) return true;
    return false;
}

static int32_t surplus(const struct sitter *sitter) {
    return sitter->seats - sitter->target;
}

static struct vacancy vacate(const struct balance *balance, struct seat seat) {
    const struct balance_task *task = balance->task;
    struct vacancy vacancy = {0};
    for (uint32_t place = 0; place < task->seats; place++) {
        uint16_t member = balance->rows[seat.row].members[place];
        if (place == seat.place || member == balance->nobody) continue;
        vacancy.others[vacancy.other_count++] = member;
        if (!contains(vacancy.zones, vacancy.zone_count, task->zones[member]))
            vacancy.zones[vacancy.zone_count++] = task->zones[member];
    }
    uint32_t empty_seats = task->seats - 1 - vacancy.other_count;
    if (vacancy.zone_count + empty_seats >= task->least_zones) vacancy.zone_count = 0;
    return vacancy;
}

static bool fits(const struct balance *balance, const struct vacancy *vacancy, uint16_t member) {
    return !contains(vacancy->others, vacancy->other_count, member) &&
           !contains(vacancy->zones, vacancy->zone_count, balance->task->zones[member]);
}

static void sit(struct balance *balance, struct seat seat, uint16_t member) {
    uint16_t *sitter = &balance->rows[seat.row].members[seat.place];
    balance->sitters[*sitter].seats--;
    balance->sitters[member].seats++;
    *sitter = member;
}

/* At level 0 a member takes only what it is short of. */
static bool takes_at(const struct balance *balance, uint16_t member, uint16_t level) {
    const struct sitter *sitter = &balance->sitters[member];
    return sitter->level == level && (level || surplus(sitter) < 0);
}

static void list_takers(struct balance *balance, uint16_t level) {
    balance->taker_count = 0;
    for (uint32_t i = 0; i < balance->task->member_count; i++) {
        uint16_t member = balance->task->by_zone[i];
        if (takes_at(balance, member, level) && balance->sitters[member].may_gain)
            balance->takers[balance->taker_count++] = member;
    }
}

/* Of two members, the one that lacks the greater part of its target. The first may be `nobody`. */
static uint16_t needier(const struct balance *balance, uint16_t first, uint16_t second) {
    const struct sitter *a = &balance->sitters[first];
    const struct sitter *b = &balance->sitters[second];
    return first == balance->nobody || surplus(b) * a->target < surplus(a) * b->target ? second
                                                                                       : first;
}

static uint32_t skip_zone(const struct balance *balance, uint32_t index) {
    const uint16_t *zones = balance->task->zones;
    uint16_t zone = zones[balance->takers[index]];
    for (uint32_t end = balance->taker_count; index < end;) {
        uint32_t middle = (index + end) / 2;
        if (zones[balance->takers[middle]] == zone)
            index = middle + 1;
        else
            end = middle;
    }
    return index;
}

static uint16_t draw_taker(struct balance *balance, const struct vacancy *vacancy) {
    uint16_t first = balance->nobody;
    for (uint32_t i = 0; i < balance->taker_count && first == balance->nobody;) {
        uint16_t member = balance->takers[i];
        if (fits(balance, vacancy, member)) first = member;
        bool barred = contains(vacancy->zones, vacancy->zone_count, balance->task->zones[member]);
        i = barred ? skip_zone(balance, i) : i + 1;
    }
    if (first == balance->nobody || balance->taker_count == 1) return first;
    uint16_t best = balance->nobody;
    for (uint32_t tries = 0, drawn = 0; tries < 4 * DRAWS && drawn < DRAWS; tries++) {
        uint16_t member = balance->takers[random_below(&balance->random, balance->taker_count)];
        if (!fits(balance, vacancy, member)) continue;
        best = needier(balance, best, member);
        drawn++;
    }
    return best == balance->nobody ? first : best;
}

/* A member at `level` that may have this seat, or `nobody`. One that sat in the row before comes
 * first, as that undoes a move. */
static uint16_t find_taker(struct balance *balance, struct seat seat, uint16_t level) {
    const struct balance_task *task = balance->task;
    const struct plan_row *before = &task->before[seat.row];
    uint16_t giver = balance->rows[seat.row].members[seat.place];
    if (!balance->sitters[giver].may_lose && plan_row_includes(before, giver))
        return balance->nobody;
    struct vacancy vacancy = vacate(balance, seat);
    for (uint32_t i = 0; i < before->count; i++) {
        uint16_t member = before->members[i];
        if (takes_at(balance, member, level) && fits(balance, &vacancy, member)) return member;
    }
    if (!task->choices) return draw_taker(balance, &vacancy);
    uint16_t best = balance->nobody;
    for (uint32_t i = 0; i < task->choices[seat.row].count; i++) {
        uint16_t member = task->choices[seat.row].members[i];
        if (takes_at(balance, member, level) && balance->sitters[member].may_gain)
            best = needier(balance, best, member);
    }
    return best;
}

static struct sitter *sitter_in(const struct balance *balance, struct seat seat) {
    return &balance->sitters[balance->rows[seat.row].members[seat.place]];
}

/* The first member from `member` on that is at `level` and can lower its target, or `nobody`. */
static uint16_t find_lowerer(const struct balance *balance, uint16_t member, uint16_t level) {
    for (; member < balance->nobody; member++) {
        const struct sitter *sitter = &balance->sitters[member];
        if (takes_at(balance, member, level) && sitter->target > sitter->least) break;
    }
    return member;
}

/* Labels those who can pass surplus to `level`. Returns whether there were any. */
static bool label_above(struct balance *balance, uint16_t level) {
    bool any = false;
    if (find_lowerer(balance, 0, level) != balance->nobody) {
        for (uint16_t member = 0; member < balance->nobody; member++) {
            struct sitter *sitter = &balance->sitters[member];
            if (sitter->level != UNLABELLED || sitter->target == sitter->most) continue;
            sitter->level = (uint16_t)(level + 1);
            any = true;
        }
    }
    list_takers(balance, level);
    for (size_t i = 0; i < balance->seat_count; i++) {
        struct sitter *sitter = sitter_in(balance, balance->order[i]);
        if (sitter->level != UNLABELLED ||
            find_taker(balance, balance->order[i], level) == balance->nobody)
            continue;
        sitter->level = (uint16_t)(level + 1);
        any = true;
    }
    return any;
}

/* Labels outwards until all surplus is reached. Returns the highest level with any, or 0. */
static uint16_t label(struct balance *balance) {
    for (uint32_t i = 0; i <= balance->nobody; i++)
        balance->sitters[i].level = surplus(&balance->sitters[i]) < 0 ? 0 : UNLABELLED;
    for (uint16_t level = 0;; level++) {
        uint16_t highest = 0;
        bool all_reached = true;
        for (uint32_t i = 0; i <= balance->nobody; i++) {
            const struct sitter *sitter = &balance->sitters[i];
            if (surplus(sitter) <= 0) continue;
            if (sitter->level == UNLABELLED)
                all_reached = false;
            else
                highest = MAX_OF(highest, sitter->level);
        }
        if (all_reached || !label_above(balance, level)) return highest;
    }
}

static bool gives_to(const struct sitter *sitter, uint16_t level) {
    return sitter->level == level + 1 && surplus(sitter) > 0;
}

static void push_down_to(struct balance *balance, uint16_t level) {
    uint16_t lowerer = 0;
    for (uint16_t member = 0; member < balance->nobody; member++) {
        struct sitter *sitter = &balance->sitters[member];
        if (!gives_to(sitter, level) || sitter->target == sitter->most) continue;
        lowerer = find_lowerer(balance, lowerer, level);
        if (lowerer == balance->nobody) break;
        sitter->target++;
        balance->sitters[lowerer].target--;
    }
    list_takers(balance, level);
    for (size_t i = 0; i < balance->seat_count; i++) {
        if (!gives_to(sitter_in(balance, balance->order[i]), level)) continue;
        uint16_t taker = find_taker(balance, balance->order[i], level);
        if (taker == balance->nobody) continue;
        sit(balance, balance->order[i], taker);
        if (!takes_at(balance, taker, level)) list_takers(balance, level);
    }
}

static void run_stage(struct balance *balance) {
    for (uint16_t level = label(balance); level; level = label(balance))
        while (level-- > 0) push_down_to(balance, level);
}

static void shuffle_seats(struct balance *balance) {
    uint32_t seats = balance->task->seats;
    for (uint32_t i = 0; i < balance->seat_count; i++) {
        uint32_t other = random_below(&balance->random, i + 1);
        balance->order[i] = balance->order[other];
        balance->order[other] = (struct seat){(uint16_t)(i / seats), (uint16_t)(i % seats)};
    }
}

/* Seats those who sat there before, as far as the row's rules allow. */
static void keep_seats(struct balance *balance) {
    const struct balance_task *task = balance->task;
    balance->sitters[balance->nobody].seats = (int32_t)balance->seat_count;
    for (uint32_t row = 0; row < task->row_count; row++) {
        balance->rows[row] = (struct plan_row){.count = (uint16_t)task->seats};
        for (uint32_t place = 0; place < task->seats; place++)
            balance->rows[row].members[place] = balance->nobody;
        struct seat seat = {(uint16_t)row, 0};
        for (uint32_t i = 0; i < task->before[row].count; i++) {
            uint16_t member = task->before[row].members[i];
            balance->sitters[member].seats_before++;
            if (seat.place == task->seats) continue;
            struct vacancy vacancy = vacate(balance, seat);
            if (!fits(balance, &vacancy, member)) continue;
            sit(balance, seat, member);
            seat.place++;
        }
    }
}

/* Has each member offer first the first seats that it has too many of, then its other seats, and
 * its remaining first seats last. A newcomer thus finds its share of primaries in the rows that it
 * gets, and few others need change hands. */
static void rank_seats(struct balance *balance) {
    enum { SPARE_LEAD, FOLLOWER, NEEDED_LEAD, RANK_COUNT };
    uint32_t leads[RING_MAX_MEMBERS + 1] = {0};
    uint8_t *ranks = must_calloc(balance->seat_count, sizeof *ranks);
    for (size_t i = 0; i < balance->seat_count; i++) {
        struct seat seat = balance->order[i];
        uint16_t member = balance->rows[seat.row].members[seat.place];
        if (seat.place || member == balance->nobody)
            ranks[i] = FOLLOWER;
        else if (++leads[member] <= balance->task->leads[member].most)
            ranks[i] = NEEDED_LEAD;
    }
    struct seat *ranked = must_calloc(balance->seat_count, sizeof *ranked);
    size_t count = 0;
    for (int rank = SPARE_LEAD; rank < RANK_COUNT; rank++)
        for (size_t i = 0; i < balance->seat_count; i++)
            if (ranks[i] == rank) ranked[count++] = balance->order[i];
    free(balance->order);
    free(ranks);
    balance->order = ranked;
}

/* Each target starts as near to the seats held before as its quota allows. To make their sum right,
 * they then only rise, or only fall. */
static void aim_frugally(struct balance *balance) {
    int32_t missing = (int32_t)balance->seat_count;
    for (uint32_t i = 0; i < balance->nobody; i++) {
        struct sitter *sitter = &balance->sitters[i];
        struct quota quota = balance->task->quotas[i];
        sitter->least = (int32_t)quota.least;
        sitter->most = (int32_t)quota.most;
        sitter->target = MIN_OF(MAX_OF(sitter->seats_before, sitter->least), sitter->most);
        missing -= sitter->target;
    }
    bool rising = missing > 0;
    for (uint32_t i = 0; i < balance->nobody; i++) {
        struct sitter *sitter = &balance->sitters[i];
        *(rising ? &sitter->least : &sitter->most) = sitter->target;
        sitter->may_gain = sitter->seats_before < sitter->most;
        sitter->may_lose = sitter->seats_before > sitter->least;
        int32_t target = MIN_OF(MAX_OF(sitter->target + missing, sitter->least), sitter->most);
        missing -= target - sitter->target;
        sitter->target = target;
    }
}

static void aim_freely(struct balance *balance) {
    for (uint32_t i = 0; i < balance->nobody; i++) {
        struct sitter *sitter = &balance->sitters[i];
        sitter->least = (int32_t)balance->task->quotas[i].least;
        sitter->most = (int32_t)balance->task->quotas[i].most;
        sitter->may_gain = sitter->most > 0;
        sitter->may_lose = true;
    }
}

void planner_balance(const struct balance_task *task, struct plan_row *rows) {
    size_t seat_count = (size_t)task->row_count * task->seats;
    struct balance balance = {
        .task = task,
        .rows = rows,
        .random = {hash_bytes(task->before, task->row_count * sizeof *rows, task->seats)},
        .nobody = (uint16_t)task->member_count,
        .sitters = must_calloc(task->member_count + 1, sizeof *balance.sitters),
        .order = must_calloc(seat_count, sizeof *balance.order),
        .seat_count = seat_count,
        .takers = must_calloc(task->member_count, sizeof *balance.takers),
    };
    shuffle_seats(&balance);
    keep_seats(&balance);
    if (task->leads) rank_seats(&balance);
    aim_frugally(&balance);
    run_stage(&balance);
    aim_freely(&balance);
    run_stage(&balance);
    for (size_t i = 0; i < seat_count; i++) {
        uint16_t *sitter = &rows[balance.order[i].row].members[balance.order[i].place];
        if (*sitter == balance.nobody) *sitter = RING_NOBODY;
    }
    free(balance.sitters);
    free(balance.order);
    free(balance.takers);
}
