/* Counts denied calls in a table of fixed size. The filter has already refused them; this only explains. */
#include "supervisor/supervisor.h"

#include "launcher/syscalls/policy.h"

#include <linux/seccomp.h>
#include <sys/ioctl.h>

static void count(struct verdict *verdict, int32_t syscall, uint32_t hint)
{
    uint32_t i = 0;

    while (i < verdict->denial_count && (verdict->denials[i].syscall != syscall || verdict->denials[i].hint != hint))
        i++;
    if (i >= VERDICT_MAX_DENIALS - 1) {
        i = VERDICT_MAX_DENIALS - 1;
        syscall = DENIAL_OTHERS;
        hint = HINT_NONE;
    }
    verdict->denials[i] = (struct denial){ syscall, hint, verdict->denials[i].count + 1 };
    verdict->denial_count = MAX(verdict->denial_count, i + 1);
}

void denial_answer(struct watch *watch)
{
    struct seccomp_notif call = { 0 };
    uint64_t arguments[COUNT(call.data.args)];

    if (ioctl(watch->sandbox->notifications, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
        return;
    memcpy(arguments, call.data.args, sizeof arguments);
    const struct rule *rule = policy_explain(watch->profile, call.data.nr, arguments);
    struct seccomp_notif_resp answer = { .id = call.id, .error = -(int32_t)rule->errnum };
    ioctl(watch->sandbox->notifications, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    count(&watch->verdict, call.data.nr, rule->hint);
}
