/* A cluster map on the wire and on disk, as its difference from an earlier one. */
#pragma once

#include "ring/placement/cluster_map.h"

/* A NULL base stands for an empty map. Reading gives NULL, and fails the document, unless the
 * result is well formed. */
void cluster_map_put(struct buffer *out, const struct cluster_map *base,
                     const struct cluster_map *map);
struct cluster_map *cluster_map_get(struct field field, const struct cluster_map *base);
