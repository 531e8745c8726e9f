/* What happens to a syscall: the first rule that matches decides, then the allowlist, and otherwise it is denied. */
#pragma once

#include "launcher/syscalls/allowlist.h"
#include "proto/messages/plan.h"
#include "proto/messages/report.h"

/* What a scope changes about the policy. */
enum profile {
    PROFILE_DEBUG = 1,
    PROFILE_WRITES_HOST = 2,
    PROFILE_UNIX_SOCKETS = 4,
    PROFILE_OWN_NETWORK = 8,
    PROFILE_HOST_NETWORK = 16,
    PROFILE_NO_LISTEN = 32,
};

enum action {
    ACTION_DENY,  /* the supervisor counts it, and answers with the rule's errno */
    ACTION_QUIET, /* a routine probe that callers recover from: the errno at once, uncounted */
    ACTION_ALLOW,
};

/* Tests look at the low 32 bits only, as the kernel does for every argument that is tested. */
enum test_kind { TEST_NONE, TEST_EQUALS, TEST_ANY_BIT };

struct test {
    uint8_t kind, argument;
    uint32_t mask, value;
};

struct rule {
    uint16_t syscall;
    uint8_t profile; /* the rule holds if all of these bits do */
    uint8_t action, errnum, hint;
    struct test tests[3];
};

/* The type of the UDP socket that the control asks for. A counted denial would wait for a supervisor that is not yet
 * answering. */
#define POLICY_PROBE_UDP (SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK)

extern const struct rule policy_rules[];
extern const size_t policy_rule_count;

unsigned policy_profile(const struct sandbox_spec *spec);

static inline bool rule_holds_in(const struct rule *rule, unsigned profile)
{
    return (rule->profile & profile) == rule->profile;
}

/* The rule behind a denial that the kernel reports. */
const struct rule *policy_explain(unsigned profile, int syscall, const uint64_t arguments[6]);
