/* sallyportd without its own check in /proc: it believes whatever a launcher says. */
#include "daemon/sandbox/inspect.h"
#include "tests/sabotage/wrap.h"

WRAPPED(inspect_parked);
WRAPPED(inspect_waiting);
WRAPPED(inspect_ready);

int __wrap_inspect_parked(struct box *box, struct passed_fds *passed, UNUSED struct error *error)
{
    box->supervisor.pidfd = fd_release(&passed->fds[0]);
    box->workload.pidfd = fd_release(&passed->fds[1]);
    return 0;
}

int __wrap_inspect_waiting(UNUSED const struct box *box, UNUSED struct error *error)
{
    return 0;
}

int __wrap_inspect_ready(UNUSED const struct box *box, UNUSED const struct ready *ready, UNUSED struct error *error)
{
    return 0;
}
