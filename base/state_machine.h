/* A long-lived state machine is an enum and a table of its legal moves, checked in every build.
 *
 *     enum door { DOOR_OPEN, DOOR_SHUT, DOOR_LOCKED };
 *     static const state_set door_moves[] = {
 *         [DOOR_OPEN] = STATE(DOOR_SHUT),
 *         [DOOR_SHUT] = STATE(DOOR_OPEN) | STATE(DOOR_LOCKED),
 *         [DOOR_LOCKED] = STATE(DOOR_SHUT),
 *     };
 *     STATE_MOVE(door_moves, door, DOOR_LOCKED);
 */
#pragma once

#include "base/check.h"

#include <stdint.h>

typedef uint32_t state_set;

#define STATE(state) ((state_set)1 << (state))

#define STATE_CHECK_MOVE(moves, from, to) CHECK((moves)[from] & STATE(to))

/* Both `variable` and `to` are evaluated twice. */
#define STATE_MOVE(moves, variable, to) (STATE_CHECK_MOVE(moves, variable, to), (variable) = (to))
