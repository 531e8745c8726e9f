/* Which of the core's requests may come when. The monitor takes any other as proof that the core is not itself. */
#pragma once

#include "proto/messages/monitor.h"

enum phase {
    PHASE_FORBIDDEN,
    /* Of the main channel. */
    PHASE_CORE_STARTING,
    PHASE_SERVING,
    PHASE_RELOADING,
    /* Of a sandbox's. */
    PHASE_NEW,
    PHASE_LAUNCHED,
    PHASE_HOSTS_GIVEN,
    PHASE_PREPARED,
    PHASE_HANDED_OVER,
    PHASE_COUNT
};

/* The phase that a request leads to: PHASE_FORBIDDEN if it is out of turn, of the wrong size or malformed. */
enum phase phase_after(enum phase phase, const union request_message *request, size_t size);
