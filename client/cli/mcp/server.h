/* The event loop of `sallyport mcp`: the protocol on stdin and stdout, and each tool call a run at the daemon. */
#pragma once

#include "client/cli/mcp/tool.h"
#include "client/cli/runs/client.h"

/* Serves until stdin ends, then cancels every run. Returns the exit status. */
int mcp_serve(const struct tool *tool, struct client *client);
