/* Addresses, the paths between machines, and datagrams. */
#pragma once

#include "tests/sim/world.h"

struct network *network_create(struct world *world);

/* Addresses are numbered, and there are twice as many as machines. Odd ones are IPv6. */
uint32_t network_address_count(const struct world *world);
struct address network_address(uint32_t number);
uint32_t network_address_number(const struct address *address);

/* The machine that has the address and has power, or NULL. */
struct node *network_find(const struct world *world, uint32_t address);

/* Gives a machine an address that is free now, though another may have had it before. */
void network_move(struct node *node);

/* Two stopped machines exchange addresses. */
void network_swap(struct node *a, struct node *b);

/* Nothing gets from one machine to the other for this long. The way back is not affected. */
void network_cut(const struct node *from, const struct node *to, uint64_t duration_ns);
void network_mend(const struct node *from, const struct node *to);
bool network_is_cut(const struct node *from, const struct node *to);

/* For this long, every path loses and repeats some packets and delays all by up to `delay_ns`. */
void network_degrade(struct world *world, uint32_t loss_percent, uint64_t delay_ns,
                     uint64_t duration_ns);

/* These draw the fate of one packet. */
uint64_t network_draw_latency(struct world *world);
bool network_draw_loss(struct world *world);

void network_send(struct node *from, const struct address *to, const void *data, size_t size);
