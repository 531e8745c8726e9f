/*
 * max_buffered_bytes, shared by all connections: an eighth for lines that are still arriving, three eighths for answers
 * that have not been read, and half for requests that wait in the queue. An excess only makes clients wait, but
 * during one, those that hold memory and have moved less than 2 MiB in a second are disconnected.
 */
#pragma once

#include "daemon/rpc/connection.h"

void pace_restart(const struct connection *connection, struct pace *pace);
void pace_add(const struct connection *connection, struct pace *pace, size_t bytes);

bool budget_allows_reading(struct connection *connection);
size_t budget_read_size(const struct connection *connection, size_t wanted);
void budget_note_input(struct connection *connection, size_t held_before, bool line_ended);

/* While this holds, no run starts. */
bool budget_output_is_spent(const struct connections *connections);
void budget_note_output(struct connections *connections);

/* For what a short line can ask for, many times in one read, and an answer can do without. */
bool budget_allows_bulk(const struct connection *connection);

/* Its unread answers if it has stalled in reading them, and otherwise 0. */
size_t budget_neglected_bytes(const struct connection *connection);

uint64_t budget_queue_bytes(const struct daemon *daemon);

void budget_release(struct connection *connection);

/* In a shortage: starts the clock by which clients are found to have stalled. */
void budget_expect_relief(struct connections *connections);
void budget_relieve(evutil_socket_t fd, short kinds, void *connections);
