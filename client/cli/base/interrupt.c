#include "client/cli/base/interrupt.h"

#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t caught;

/* The signal may land just before a call that blocks, so an alarm repeats its effect every second. */
static void on_signal(int number)
{
    if (!caught)
        caught = number;
    alarm(1);
}

void interrupt_catch(void)
{
    struct sigaction action = { .sa_handler = on_signal };
    struct sigaction hangup;

    sigfillset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    sigaction(SIGALRM, &action, NULL);
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup's choice stands */
        sigaction(SIGHUP, &action, NULL);
}

int interrupt_signal(void)
{
    return caught;
}
