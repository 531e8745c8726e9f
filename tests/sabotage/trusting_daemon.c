/* sallyportd without its own check in /proc: it believes whatever a launcher says. */
#include "daemon/monitor/sandbox/inspect.h"
#include "tests/sabotage/wrap.h"

WRAPPED(inspect_parked);
WRAPPED(inspect_waiting);
WRAPPED(inspect_ready);

int __wrap_inspect_parked(struct family *family, struct passed_fds *passed, UNUSED struct error *error)
{
    family->supervisor.pidfd = fd_release(&passed->fds[0]);
    family->workload.pidfd = fd_release(&passed->fds[1]);
    return 0;
}

int __wrap_inspect_waiting(UNUSED const struct family *family, UNUSED struct error *error)
{
    return 0;
}

int __wrap_inspect_ready(UNUSED const struct family *family, UNUSED const struct ready *ready,
                         UNUSED struct error *error)
{
    return 0;
}
