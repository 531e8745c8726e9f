#include "daemon/monitor/sandbox/requests.h"

#include "daemon/monitor/sandbox/build.h"
#include "daemon/monitor/sandbox/session.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define SPARE_SANDBOXES 64 /* for those that the core has closed and we have yet to see closed */

static void carry_out(struct sandbox *sandbox, const union request_message *request)
{
    switch (request->type) {
    case REQUEST_LAUNCH:
        sandbox->spec = spec_copy(&request->launch.spec);
        build_launch(sandbox, &request->launch);
        break;
    case REQUEST_ALLOW_HOSTS:
        sandbox->hosts = memcpy(must(malloc(sizeof request->hosts)), &request->hosts, sizeof request->hosts);
        break;
    case REQUEST_PREPARE:
        sandbox->prepare = request->prepare;
        build_prepare(sandbox);
        break;
    case REQUEST_JOIN:
        build_join(sandbox, request->join.session);
        break;
    case REQUEST_FREEZE:
    case REQUEST_THAW:
        session_freeze(sandbox);
        break;
    default:
        sandbox_kill_at(sandbox, request->kill.deadline_us);
    }
}

static void on_request(EVENT_ARGUMENTS(context))
{
    static union request_message request;
    struct sandbox *sandbox = context;

    ssize_t size = channel_receive(sandbox->core, &request, sizeof request, NULL, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN)
        return;
    enum phase next = size > 0 ? phase_after(sandbox->phase, &request, (size_t)size) : PHASE_FORBIDDEN;
    if (next == PHASE_FORBIDDEN) {
        if (size != 0)
            event_active(sandbox->set->core_misbehaved, EV_TIMEOUT, 0);
        sandbox_abandon(sandbox);
        return;
    }
    sandbox->phase = next;
    /* The core may not have heard of a refusal yet. */
    if (!sandbox->refused)
        carry_out(sandbox, &request);
}

struct sandbox *requests_serve(struct sandboxes *set, int channel)
{
    const struct settings *settings = &set->config->settings;

    /* Keeping to these settings is the core's job. This only bounds what a core that does not could take. */
    if (set->in_use >=
        2 * ((size_t)settings->max_running + settings->warm_sandboxes + settings->max_sessions) + SPARE_SANDBOXES) {
        close(channel);
        return NULL;
    }
    struct sandbox *sandbox = sandbox_new(set, channel);
    sandbox->requests = must(event_new(set->base, channel, EV_READ | EV_PERSIST, on_request, sandbox));
    if (event_add(sandbox->requests, NULL) == 0)
        return sandbox;
    sandbox_abandon(sandbox);
    return NULL;
}

/* Each of the two has an id of its own, and must be able to open /dev/stdin or /dev/stdout. */
static int join(struct family *writer, struct family *reader)
{
    struct stat seen = { 0 };
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    int status = fchmod(ends[0], 0666) < 0 ? -1 : fstat(ends[0], &seen);
    reader->pipes[STDIN_FILENO] = (struct paired_pipe){ ends[0], seen.st_ino };
    writer->pipes[STDOUT_FILENO] = (struct paired_pipe){ ends[1], seen.st_ino };
    return status;
}

void requests_serve_pair(struct sandboxes *set, int first_channel, int second_channel)
{
    struct sandbox *first = requests_serve(set, first_channel), *second = requests_serve(set, second_channel);

    if (first && second && join(&first->family, &second->family) == 0 && join(&second->family, &first->family) == 0)
        return;
    if (first)
        sandbox_abandon(first);
    if (second)
        sandbox_abandon(second);
}
