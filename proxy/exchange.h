/*
 * One plain HTTP request and its response. The client's connection may be kept, but the server's is not: a server that
 * finds the end of a request elsewhere than we did gets no second one to misread, and no second answer through.
 */
#pragma once

#include "proxy/connection.h"

bool step_exchange(struct connection *connection);
/* After a whole response. Whatever else the server sent, or did not take, is dropped. */
void await_next_request(struct connection *connection);
