/* The two pools into which items are divided, each with its own share of memory. */
#pragma once

/* Persistent items have no TTL, or a long one. */
enum pool { POOL_EXPIRING, POOL_PERSISTENT, POOL_COUNT };
