/* Cuts a link's input into frames and messages, and hands each message to its layer. */
#pragma once

#include "replication/dataplane_state.h"

/* Handles and consumes the whole frames in the inbox. False: the peer sent something not valid. */
bool receive_frames(struct dataplane_worker *worker, struct link *link);
