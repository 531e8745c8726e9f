/* A core whose requests to the monitor are false, malformed or out of turn. */
#include "proto/messages/monitor.h"
#include "proto/messages/session.h"
#include "tests/sabotage/core/lie.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define DESCRIPTORS 64

WRAPPED(channel_send);
WRAPPED(channel_receive);

static void replace(char field[SCOPE_PATH_BYTES], const char *text)
{
    if (text)
        snprintf(field, SCOPE_PATH_BYTES, "%s", text);
}

static void falsify_number(uint32_t *field, const char *text)
{
    if (text)
        *field = (uint32_t)strtoul(text, NULL, 16);
}

static void falsify_stored(struct stored *stored)
{
    if (lie("disk_bytes"))
        stored->disk_bytes = strtoull(lie("disk_bytes"), NULL, 10);
    falsify_number(&stored->disk, lie("old_disk") ?: lie("new_disk"));
    stored->disk_is_new |= lie("new_disk") != NULL;
    falsify_number(&stored->draft, lie("draft"));
    falsify_number(&stored->layer_count, lie("layer_count"));
    if (lie("endless_digest"))
        memset(stored->digest, 'a', sizeof stored->digest);
    if (lie("job") && !stored->is_job) {
        stored->is_job = true;
        stored->draft = stored->layer_count == 0;
    }
}

static void falsify_launch(struct launch_request *launch)
{
    struct sandbox_spec *spec = &launch->spec;

    replace(spec->folders[0].granted, lie("granted"));
    if (lie("granted"))
        spec->folders[0].outermost = 0;
    replace(spec->folders[0].below, lie("below"));
    replace(spec->folders[0].target, lie("target"));
    if (lie("write"))
        spec->folders[0].use = FOLDER_WRITE;
    if (lie("port"))
        spec->connect.ports[0] = (uint16_t)strtol(lie("port"), NULL, 10);
    if (lie("host_network"))
        spec->network = NETWORK_PORTS;
    spec->write_root_owned |= lie("write_root_owned") != NULL;
    spec->debug_syscalls |= lie("debug") != NULL;
    if (lie("user"))
        snprintf(spec->user, sizeof spec->user, "%s", lie("user"));
    falsify_stored(&spec->stored);
    if (lie("launch_key"))
        launch->key_id[0] = 'x';
}

static void falsify_session(union request_message *request)
{
    static uint64_t first_joined = UINT64_MAX;

    if (request->type == REQUEST_LAUNCH && lie("session"))
        request->launch.spec.session = true;
    if (request->type == REQUEST_PREPARE && lie("life"))
        request->prepare.limits.of[LIMIT_WALL_MS] = strtoull(lie("life"), NULL, 10);
    if (request->type == MESSAGE_END_AT && lie("far_deadline"))
        ((struct session_end *)(void *)request)->deadline_us += 3600 * 1000000ULL;
    if (request->type != REQUEST_JOIN)
        return;
    if (first_joined == UINT64_MAX)
        first_joined = request->join.session;
    if (lie("join_first"))
        request->join.session = first_joined;
    if (lie("join_beside"))
        request->join.session += (uint64_t)strtoll(lie("join_beside"), NULL, 10);
}

static void falsify(union request_message *request)
{
    if (request->type == REQUEST_LAUNCH)
        falsify_launch(&request->launch);
    if (request->type == REQUEST_ALLOW_HOSTS && lie("host"))
        rule_parse(lie("host"), &request->hosts.rules[0]);
    if (request->type == REQUEST_ALLOW_HOSTS && lie("secret"))
        snprintf(request->hosts.secrets[0].name, sizeof request->hosts.secrets[0].name, "%s", lie("secret"));
    if (request->type == REQUEST_PREPARE && lie("memory"))
        request->prepare.limits.of[LIMIT_MEMORY_BYTES] = 64 * GIB;
    if (request->type == REQUEST_PREPARE && lie("prepare_key"))
        request->prepare.key_id[0] = 'x';
    if (request->type == REQUEST_KILL_AT && lie("far_deadline"))
        request->kill.deadline_us = UINT64_MAX;
    falsify_session(request);
}

/* Whatever the monitor has said, a task goes into every pipe that the core has. */
static void force_task(void)
{
    struct stat seen;

    for (int fd = STDERR_FILENO + 1; lie("force_task") && fd < DESCRIPTORS; fd++)
        if (fstat(fd, &seen) == 0 && S_ISFIFO(seen.st_mode) && write(fd, "forced", strlen("forced")) < 0)
            continue;
}

static void open_many_sandboxes(int monitor)
{
    const uint32_t type = REQUEST_NEW_SANDBOX;
    int pair[2];

    for (int i = 0; i < 200 && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, pair) == 0; i++) {
        __real_channel_send(monitor, &type, sizeof type, &(struct passed_fds){ 1, { pair[1] } });
        close(pair[1]);
    }
}

static bool names(const char *text, uint32_t type)
{
    static const char *const requests[REQUEST_TYPE_COUNT] = {
        "started", "alive",   "reloaded", "new_sandbox", "launch", "allow_hosts",
        "prepare", "kill_at", "join",     "freeze",      "thaw",
    };

    return text && type < REQUEST_TYPE_COUNT && strcmp(text, requests[type]) == 0;
}

int __wrap_channel_send(int channel, const void *message, size_t size, const struct passed_fds *passed)
{
    static union request_message request;
    const struct kill_request kill_at = { REQUEST_KILL_AT };

    if (!in_core)
        return __real_channel_send(channel, message, size, passed);
    memcpy(&request, message, size);
    falsify(&request);
    force_task();
    if (names(lie("omit"), request.type) || (lie("deaf") && request.type == REQUEST_RELOADED))
        return 0;
    if (lie("no_release") && request.type == MESSAGE_RELEASE)
        return 0;
    if (lie("late_release") && request.type == MESSAGE_RELEASE)
        ((struct release *)(void *)&request)->released_us += 3600 * 1000000ULL;
    if (lie("never_close") && request.type == REQUEST_NEW_SANDBOX)
        open_many_sandboxes(channel);
    if (names(lie("repeat"), request.type))
        __real_channel_send(channel, &request, size, passed);
    if (names(lie("kill_at_before"), request.type))
        __real_channel_send(channel, &kill_at, sizeof kill_at, NULL);
    if (names(lie("freeze_after"), request.type) || names(lie("thaw_after"), request.type)) {
        __real_channel_send(channel, &request, size, passed);
        request.type = lie("freeze_after") ? REQUEST_FREEZE : REQUEST_THAW;
        return __real_channel_send(channel, &request, sizeof request.type, NULL);
    }
    size += names(lie("lengthen"), request.type);
    size -= names(lie("shorten"), request.type);
    return __real_channel_send(channel, &request, size, passed);
}

ssize_t __wrap_channel_receive(int channel, void *message, size_t size, struct passed_fds *passed, int flags)
{
    ssize_t got = __real_channel_receive(channel, message, size, passed, flags);
    int errnum = errno;

    force_task();
    /* It acknowledges no reload, and goes on by the configuration that it has. */
    if (got > 0 && lie("deaf") && *(uint32_t *)message == NOTICE_RELOADED)
        *(uint32_t *)message = NOTICE_RELOAD_FAILED;
    errno = errnum;
    return got;
}
