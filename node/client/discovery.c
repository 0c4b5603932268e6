#include "node/client/discovery.h"

#include "node/net/socket.h"

#include <stdlib.h>

struct contact {
    struct address_text ip;
    uint16_t port;
};

static int compare_contacts(const void *a, const void *b) {
    const struct contact *left = a;
    const struct contact *right = b;
    int order = strcmp(left->ip.text, right->ip.text);
    return order ? order : left->port - right->port;
}

/* Clients hash over this list, so it holds the nodes that will stay and leaves out witnesses and
 * nodes with no TCP port. */
static size_t list_contacts(const struct cluster_status *status, struct contact *contacts) {
    size_t count = 0;
    for (uint32_t i = 0; i < status->node_count; i++) {
        const struct node_status *node = &status->nodes[i];
        bool serves = node->state != NODE_JOINING && node->state != NODE_DOWN &&
                      node->state != NODE_LEAVING && node->state != NODE_DRAINED;
        if (serves && node->profile.weight && node->address.port && node->profile.client_port)
            contacts[count++] =
                (struct contact){address_format_ip(&node->address), node->profile.client_port};
    }
    qsort(contacts, count, sizeof *contacts, compare_contacts);
    return count;
}

/* The version is the epoch, which rises whenever a node's copies move. A gateway, or a node that
 * knows no others, lists the address that the client reached it at. */
void discovery_put(struct cluster *cluster, int fd, struct buffer *out) {
    struct cluster_status *status = cluster ? cluster_read_status(cluster) : NULL;
    struct contact *contacts = must_calloc(1 + (status ? status->node_count : 0), sizeof *contacts);
    size_t count = status ? list_contacts(status, contacts) : 0;
    if (!count) {
        struct address own = socket_local_address(fd);
        contacts[0] = (struct contact){address_format_ip(&own), own.port};
        count = own.port != 0;
    }
    struct buffer body = {0};
    buffer_printf(&body, "%u\n", 1 + (status ? status->epoch : 0));
    for (size_t i = 0; i < count; i++)
        buffer_printf(&body, "%s%s|%s|%u", i ? " " : "", contacts[i].ip.text, contacts[i].ip.text,
                      contacts[i].port);
    buffer_printf(out, "CONFIG cluster 0 %zu\r\n%.*s\n\r\nEND\r\n", buffer_size(&body) + 1,
                  (int)buffer_size(&body), buffer_data(&body));
    buffer_free(&body);
    free(contacts);
    free(status);
}
