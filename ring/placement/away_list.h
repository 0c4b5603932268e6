/* Which of a vnode's away copies are worth listing, and whose turn it is among the last ones.
 *
 * If a stand-in is lost too, the last copy before it must wait, since the stand-in alone knows what
 * that has missed. So last copies form a chain: each catches up from the one that stood in for it.
 * A link that is absent holds up the rest only while its member is awaited. */
#pragma once

#include "ring/placement/vnode_move.h"

/* Whether the member has a copy from before the vnode began again empty, and could bring it now. */
bool away_list_brings(const struct vnode_move *move, uint16_t member);

/* Whether it has such a copy whose turn has not come. Giving it the vnode would wipe that. */
bool away_list_holds_back(const struct vnode_move *move, uint16_t member);

/* Once the new placement is final. */
void away_list_update(const struct vnode_move *move);
