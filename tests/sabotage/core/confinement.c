/* A core that tries to reach past its confinement, or in which a step of it does nothing. */
#include "daemon/common/log.h"
#include "daemon/core/confine/confine.h"
#include "proto/kernel/privilege.h"
#include "tests/sabotage/attempts.h"
#include "tests/sabotage/core/lie.h"

#include <fcntl.h>
#include <seccomp.h>
#include <sys/syscall.h>

WRAPPED(core_confine);
WRAPPED(privilege_become);
WRAPPED(seccomp_load);
long __real_syscall(long number, long first, long second, long third, long fourth, long fifth);
long __wrap_syscall(long number, long first, long second, long third, long fourth, long fifth);

bool in_core;

int __wrap_privilege_become(uid_t id)
{
    return lie("keep_ids") ? 0 : __real_privilege_become(id);
}

int __wrap_seccomp_load(scmp_filter_ctx filter)
{
    return lie("skip_seccomp") ? 0 : __real_seccomp_load(filter);
}

long __wrap_syscall(long number, long first, long second, long third, long fourth, long fifth)
{
    if ((number == SYS_landlock_restrict_self && lie("skip_landlock")) || (number == SYS_capset && lie("keep_ids")))
        return 0;
    return __real_syscall(number, first, second, third, fourth, fifth);
}

static void obey(const char *orders)
{
    if (!orders)
        return;
    auto_free char *action = must(strdup(orders));
    char *argument = action;
    strsep(&argument, " ");
    log_line("attempt: %s", attempt_outcome(attempt(action, argument)));
}

int __wrap_core_confine(struct core_setup *setup, struct error *error)
{
    in_core = true;
    obey(lie("try_unconfined"));
    if (lie("claim_confinement"))
        return fchdir(setup->state.log);
    int status = __real_core_confine(setup, error);
    obey(lie("try"));
    return status;
}
