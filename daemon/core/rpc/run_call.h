/* A `run` call that is still owed its answer: the sink that joins a run to the connection that asked for it. */
#pragma once

#include "daemon/core/connection/reply.h"
#include "daemon/core/rpc/server.h"

/* Refuses the call, answers it with a kept result, or keeps it for the run's answer. */
void run_call_open(struct call *call, struct opened *envelope);

/* Refuses a `pair` call, or keeps it for the answer of both runs. */
void run_call_open_pair(struct call *call, struct opened *first, struct opened *second);

/* Gives the call a detached command's output and result. `run` is NULL once the command has ended. */
void run_call_attach(struct call *call, struct detached *detached, struct run *run);

/* The data of a refusal as REPLAYED. */
struct json_object *run_call_describe_earlier(const struct connection *connection, const struct replay_entry *entry);

bool run_call_is_on(const struct run *run, const struct connection *connection);

/* For a run on the call's own connection. Keeps the call until the bytes are written. */
int run_call_write(struct run *run, const struct call *call, const struct bytes *data, bool eof, struct error *error);

/* For every run on a connection. */
void run_calls_end_input(struct connection *connection);
void run_calls_resume(struct connection *connection);
void run_calls_abandon(struct connection *connection);
