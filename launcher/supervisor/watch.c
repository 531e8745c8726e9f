#include "launcher/supervisor/watch.h"

#include "launcher/mounts/mount_table.h"
#include "launcher/supervisor/command_kill.h"
#include "launcher/supervisor/denials.h"
#include "launcher/supervisor/usage.h"
#include "launcher/supervisor/views.h"
#include "launcher/supervisor/waits.h"
#include "launcher/workload/init.h"
#include "launcher/workload/word.h"
#include "proto/kernel/kernel_file.h"
#include "proto/messages/session.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/wait.h>

/* Usage is sampled often at first and less as a run ages, and always in time for the CPU limit. */
#define SAMPLE_MIN_US 1000
#define SAMPLE_FIRST_US 10000
#define SAMPLE_MAX_US 250000
#define REAP_BATCH 64
#define KILL_PAUSE_US 500

static void decide(struct watch *watch, enum outcome outcome, enum killer killer, int code)
{
    watch->verdict.outcome = outcome;
    watch->verdict.killer = killer;
    watch->verdict.code = code;
}

static uint64_t task_cpu_us(const struct watch *watch)
{
    uint64_t total_us = usage_cpu_us(watch->sandbox);
    return total_us - MIN(total_us, watch->cpu_before_us);
}

/* Returns whether more may be waiting. */
static bool reap(struct watch *watch)
{
    for (int i = 0; i < REAP_BATCH && !watch->ended; i++) {
        int status;
        pid_t child = waitpid(-1, &status, WNOHANG | __WALL);
        if (child <= 0)
            return false;
        if (child == watch->workload) {
            watch->ended = true;
            watch->status = status;
        }
    }
    return true;
}

static void hear_ending(struct watch *watch)
{
    struct ending ending;

    if (channel_receive(watch->children, &ending, sizeof ending, NULL, 0) != sizeof ending)
        _exit(EXIT_FAILURE);
    watch->status = ending.status;
    watch->verdict.rss_peak_bytes = ending.rss_peak_bytes;
}

/* Returns as reap does. */
static bool see_to_children(struct watch *watch, bool stirred)
{
    struct signalfd_siginfo unused;

    if (watch->sandbox->kind == KIND_COMMAND) {
        hear_ending(watch);
        watch->ended = true;
        return false;
    }
    return (!stirred || read(watch->children, &unused, sizeof unused) > 0) && reap(watch);
}

/* Returns false for any other message, which is a stop. The first process leads a group, and cannot leave it. */
static bool pass_signal_on(const struct sandbox *sandbox)
{
    struct command_signal message;
    char path[64];
    uint64_t leader;

    if (sandbox->kind != KIND_COMMAND ||
        channel_receive(FD_CHANNEL, &message, sizeof message, NULL, 0) != sizeof message ||
        message.type != MESSAGE_SIGNAL)
        return false;
    snprintf(path, sizeof path, "self/fdinfo/%d", sandbox->workload);
    if (kernel_file_number(views.proc, path, "Pid:", &leader) == 0 && leader > 1 && leader <= INT32_MAX)
        kill(-(pid_t)leader, message.signal);
    return true;
}

/* Returns how long until the next sample, or 0 if a limit has been passed. */
static uint64_t sample(struct watch *watch, uint64_t age_us)
{
    uint64_t allowed_us = watch->sandbox->limits.of[LIMIT_CPU_MS] * 1000;
    uint64_t used_us = task_cpu_us(watch);

    watch->verdict.scratch_was_full |= usage_scratch_is_full();
    waits_look(watch, false);
    if (usage_memory_kill(watch->sandbox, watch->session_ooms) == MEMORY_KILL_AT_LIMIT) {
        decide(watch, OUTCOME_MEMORY_LIMIT, KILLER_KERNEL, 0);
        return 0;
    }
    if (used_us >= allowed_us) {
        decide(watch, OUTCOME_CPU_TIMEOUT, KILLER_SUPERVISOR, 0);
        return 0;
    }
    uint64_t soonest_us = (allowed_us - used_us) / watch->sandbox->plan.cores;
    return MAX(SAMPLE_MIN_US, MIN(soonest_us, MIN(SAMPLE_FIRST_US + age_us / 8, SAMPLE_MAX_US)));
}

/* Ends early on a stop, or if the workload dies, and leaves those to the main loop. */
static void wait_for_files(struct watch *watch)
{
    struct pollfd ends[] = { { watch->sandbox->inner, POLLIN }, { FD_CHANNEL, POLLIN } };
    uint64_t latest_us = watch->started_us + FILES_FREE_WALL_MS * 1000ULL;
    uint64_t now_us = monotonic_us();
    struct timespec pause = timespec_of(latest_us - MIN(latest_us, now_us));
    union workload_word word;

    ppoll(ends, COUNT(ends), &pause, NULL);
    bool told = channel_receive(ends[0].fd, &word, sizeof word, NULL, MSG_DONTWAIT | MSG_PEEK) == sizeof word.written;
    uint64_t cpu_us = told ? word.written.cpu_us : task_cpu_us(watch);

    watch->cpu_before_us += MIN(cpu_us, FILES_FREE_CPU_MS * 1000ULL);
    channel_send_type(FD_CHANNEL, MESSAGE_FILES_WRITTEN);
    now_us = monotonic_us();
    watch->started_us = MIN(latest_us, now_us);
    channel_send_type(ends[0].fd, MESSAGE_FILES_WRITTEN);
}

static void wait_for_end(struct watch *watch)
{
    struct sandbox *sandbox = watch->sandbox;
    uint64_t deadline_us = watch->started_us + sandbox->limits.of[LIMIT_WALL_MS] * 1000;
    uint64_t next_sample_us = watch->started_us + MIN(SAMPLE_FIRST_US, sandbox->limits.of[LIMIT_CPU_MS] * 1000);
    enum { TIMER, DAEMON, CHILDREN, DENIALS, MOUNTS, ENDED };
    struct pollfd sources[] = {
        [TIMER] = { sandbox->timer, POLLIN },
        [DAEMON] = { FD_CHANNEL, POLLIN },
        [CHILDREN] = { watch->children, POLLIN },
        [DENIALS] = { sandbox->notifications, POLLIN },
        [MOUNTS] = { views.mounts, POLLPRI },
        [ENDED] = { sandbox->kind == KIND_RUN ? sandbox->workload : -1, POLLIN },
    };
    bool more_to_reap = false;

    /* Should this fail, the daemon's backstop ends the run. */
    timerfd_settime(sandbox->timer, TFD_TIMER_ABSTIME, &(struct itimerspec){ .it_value = timespec_of(deadline_us) },
                    NULL);
    for (;;) {
        uint64_t now_us = monotonic_us();

        if (now_us >= next_sample_us) {
            uint64_t pause_us = sample(watch, now_us - watch->started_us);
            if (pause_us == 0)
                return;
            next_sample_us = now_us + pause_us;
        }
        struct timespec pause = timespec_of(more_to_reap ? 0 : next_sample_us - now_us);
        if (ppoll(sources, COUNT(sources), &pause, NULL) < 0)
            continue;
        /* Its figures go when it is reaped. */
        if (sources[ENDED].revents) {
            watch->verdict.ended_us = monotonic_us();
            waits_look(watch, true);
            sources[ENDED].fd = -1;
        }
        if (sources[CHILDREN].revents || more_to_reap)
            more_to_reap = see_to_children(watch, sources[CHILDREN].revents);
        if (watch->ended)
            return;
        if (sources[TIMER].revents || (sources[DAEMON].revents && !pass_signal_on(sandbox))) {
            decide(watch, sources[TIMER].revents ? OUTCOME_WALL_TIMEOUT : OUTCOME_CANCELLED, KILLER_SUPERVISOR, 0);
            return;
        }
        if (sources[MOUNTS].revents && !mount_table_has_guards(sandbox)) {
            decide(watch, OUTCOME_CANCELLED, KILLER_GUARD, 0);
            return;
        }
        if (sources[DENIALS].revents & POLLIN)
            denial_answer(watch, NULL);
        else if (sources[DENIALS].revents)
            sources[DENIALS].fd = -1;
    }
}

/* kill(-1) cannot miss a process that is forking. Anywhere but in pid 1 it would reach far more than a sandbox. */
static void kill_all(struct watch *watch)
{
    const struct sandbox *sandbox = watch->sandbox;

    if (sandbox->kind == KIND_COMMAND) {
        while (command_kill(sandbox, sandbox->serial, &sandbox->cgroup.switches))
            usleep(KILL_PAUSE_US);
        if (!watch->ended)
            hear_ending(watch);
        return;
    }
    if (getpid() == 1)
        kill(-1, SIGKILL);
    else if (!watch->ended)
        kill(watch->workload, SIGKILL);
    while (waitpid(-1, NULL, __WALL) > 0 || errno == EINTR)
        continue;
}

static void judge_ending(struct watch *watch, enum memory_kill memory_kill)
{
    union workload_word word;
    ssize_t size;
    int signal = WIFSIGNALED(watch->status) ? WTERMSIG(watch->status) : 0;

    do
        size = channel_receive(watch->sandbox->inner, &word, sizeof word, NULL, MSG_DONTWAIT);
    while (size == sizeof word.written);
    if (size == sizeof word.failure) {
        decide(watch, OUTCOME_EXEC_FAILED, KILLER_NONE, word.failure.errnum);
        watch->verdict.exec_step = word.failure.step;
    } else if (signal == 0) {
        decide(watch, OUTCOME_EXITED, KILLER_NONE, WEXITSTATUS(watch->status));
    } else {
        bool by_kernel = signal == SIGKILL && memory_kill == MEMORY_KILL_FROM_OUTSIDE;
        decide(watch, OUTCOME_SIGNALED, by_kernel ? KILLER_KERNEL : KILLER_NONE, signal);
    }
}

/* A run can pass a limit and end before the next look at it, so the final figures have the last word. */
static void judge_time(struct watch *watch)
{
    const uint64_t *limits = watch->sandbox->limits.of;
    const struct verdict *verdict = &watch->verdict;
    bool killed = verdict->outcome == OUTCOME_SIGNALED && verdict->code == SIGKILL;
    /* A CPU limit that allows every core for the whole time, as the default does, cannot have come first. */
    bool wall_came_first = verdict->outcome == OUTCOME_WALL_TIMEOUT &&
                           limits[LIMIT_CPU_MS] >= limits[LIMIT_WALL_MS] * watch->sandbox->plan.cores;

    if (verdict->outcome == OUTCOME_MEMORY_LIMIT || verdict->outcome == OUTCOME_EXEC_FAILED || wall_came_first)
        return;
    if (verdict->cpu_us > limits[LIMIT_CPU_MS] * 1000)
        decide(watch, OUTCOME_CPU_TIMEOUT, killed ? KILLER_KERNEL : verdict->killer, 0);
    else if (watch->ended && verdict->wall_us > limits[LIMIT_WALL_MS] * 1000)
        decide(watch, OUTCOME_WALL_TIMEOUT, verdict->killer, 0);
}

void watch_run(struct watch *watch)
{
    struct verdict *verdict = &watch->verdict;
    union workload_word word;

    decide(watch, OUTCOME_LOST, KILLER_NONE, 0);
    if (watch->has_files)
        wait_for_files(watch);
    wait_for_end(watch);
    verdict->ended_us = verdict->ended_us ?: monotonic_us();
    verdict->wall_us = verdict->ended_us - watch->started_us;
    fd_drop(&watch->sandbox->outer); /* in a pair, the launcher waits for this */
    if (!watch->ended)
        waits_look(watch, true);
    bool leaves_others = watch->sandbox->kind == KIND_COMMAND && watch->ended;
    if (!leaves_others)
        kill_all(watch);

    if (watch->has_files && channel_receive(watch->sandbox->inner, &word, sizeof word, NULL, MSG_DONTWAIT | MSG_PEEK) ==
                                sizeof word.written)
        verdict->stdin_file = word.written.stdin_file;
    verdict->cpu_us = task_cpu_us(watch);
    verdict->memory_peak_bytes = usage_memory_peak(watch->sandbox);
    if (watch->sandbox->kind == KIND_RUN)
        verdict->rss_peak_bytes = usage_rss_peak();
    verdict->forks_refused = usage_forks_refused(watch->sandbox);
    verdict->scratch_was_full |= usage_scratch_is_full();
    enum memory_kill memory_kill = usage_memory_kill(watch->sandbox, watch->session_ooms);
    /* Whichever process the kernel chose, and whatever the others made of that, the limit ended the run. */
    if (memory_kill == MEMORY_KILL_AT_LIMIT)
        decide(watch, OUTCOME_MEMORY_LIMIT, KILLER_KERNEL, 0);
    else if (watch->ended)
        judge_ending(watch, memory_kill);
    judge_time(watch);
    /* The task may have seen it before we did, and left at once. */
    if (views.mounts >= 0 && !mount_table_has_guards(watch->sandbox))
        decide(watch, OUTCOME_CANCELLED, KILLER_GUARD, 0);
    if (leaves_others && verdict->outcome != OUTCOME_EXITED && verdict->outcome != OUTCOME_SIGNALED)
        kill_all(watch);
}
