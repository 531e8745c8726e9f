/* What happens to the workload's syscalls. */
#pragma once

#include "launcher/sandbox/sandbox.h"
#include "launcher/syscalls/rule.h"

/* What a scope changes about the policy. */
enum profile {
    PROFILE_DEBUG = 1,
    PROFILE_WRITES_HOST = 2,
    PROFILE_UNIX_SOCKETS = 4,
    PROFILE_OWN_NETWORK = 8,
    PROFILE_HOST_NETWORK = 16,
    PROFILE_NO_LISTEN = 32,
    PROFILE_ASK_TRACEME = 64, /* goes with PROFILE_DEBUG, if the supervisor has a listener to answer on */
    PROFILE_ROOT = 128,
    PROFILE_IMAGE_ROOT = 256,
    PROFILE_WRITES_LAYERS = 512,
    PROFILE_KEEPS_CPUS = 1024,
    PROFILE_PAIRED = 2048,
    PROFILE_SESSION = 1, /* for the supervisor's policy, which has none of the above */
};

/* The type of the UDP socket that the control asks for. A counted denial would wait for a supervisor that is not yet
 * answering. */
#define POLICY_PROBE_UDP (SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK)

extern const struct policy workload_policy;

/* Once the root is built. */
unsigned policy_profile(const struct sandbox *sandbox);

/* The rule behind a call that the kernel reports. */
const struct rule *policy_explain(unsigned profile, int syscall, const uint64_t arguments[6]);
