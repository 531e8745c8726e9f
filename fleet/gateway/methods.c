#include "fleet/gateway/methods.h"

#include "fleet/gateway/placement.h"
#include "fleet/gateway/route.h"
#include "fleet/gateway/status.h"

static const char *const no_fields[] = { NULL };

/* A method answers or keeps the call, or returns -1 for it to be refused. */
typedef int method(struct client *client, const char *id, const struct call *call, struct error *error);

/* Of the gateway. It gives no power over any host. */
static int require_operator(const struct client *client, const char *what, struct error *error)
{
    if (!client->has_renounced && (client->uid == 0 || client->uid == geteuid()))
        return 0;
    return error_set(error, REASON_FORBIDDEN, "%s is for the gateway's operators: root, and the user that runs it",
                     what);
}

static int call_hello(struct client *client, const char *id, const struct call *call, struct error *error)
{
    const struct jobs *jobs = client->set->context;

    if (fields_known(call->params, "params", no_fields, error) < 0)
        return -1;
    client->home = client->home ?: placement_choose_home(jobs->hosts);
    client_result(client, id, status_hello(jobs, client->home));
    return 0;
}

static int call_set_flag(struct client *client, const char *id, const struct call *call, struct error *error)
{
    if (fields_known(call->params, "params", no_fields, error) < 0)
        return -1;
    *(strcmp(call->method, "announce") == 0 ? &client->announces : &client->has_renounced) = true;
    client_result(client, id, must(json_object_new_object()));
    return 0;
}

static int call_status(struct client *client, const char *id, const struct call *call, struct error *error)
{
    static const char *const fields[] = { "after", NULL };
    int64_t after = 0;

    if (require_operator(client, "status", error) < 0 || fields_known(call->params, "params", fields, error) < 0 ||
        field_integer(call->params, "params", "after", 0, INT64_MAX, &after, error) < 0)
        return -1;
    client_result(client, id, status_report(client->set->context, client->set, (uint64_t)after));
    return 0;
}

static int call_metrics(struct client *client, const char *id, const struct call *call, struct error *error)
{
    if (require_operator(client, "metrics", error) < 0 || fields_known(call->params, "params", no_fields, error) < 0)
        return -1;
    client_result(client, id, status_metrics(client->set->context, client->set));
    return 0;
}

static int call_for_hosts_only(UNUSED struct client *client, UNUSED const char *id, const struct call *call,
                               struct error *error)
{
    return error_set(
        error, REASON_FORBIDDEN,
        "this \"%s\" is for a host's operators, and nobody is one through a gateway; make the call on that "
        "host's own socket",
        call->method);
}

static struct job *find_job(const struct client *client, const struct call *call, struct error *error)
{
    const char *run = "";

    if (field_required(field_string(call->params, "params", "run", CALL_ID_MAX_BYTES, &run, error), "params", "run",
                       error) < 0)
        return NULL;
    struct job *job = job_find(client->set->context, client, run) ?: job_find(client->set->context, NULL, run);
    if (!job)
        error_set(error, REASON_UNKNOWN_RUN, "no run %s is queued or running through this gateway", run);
    return job;
}

static int call_side(struct client *client, const char *id, const struct call *call, struct error *error)
{
    struct job *job = find_job(client, call, error);

    if (!job)
        return -1;
    if (job->client != client)
        return error_set(error, REASON_FORBIDDEN, "only the connection that started a run may call %s for it",
                         call->method);
    return job_add_side_call(job, id, call->method, call->params, error);
}

static int call_cancel(struct client *client, const char *id, const struct call *call, struct error *error)
{
    static const char *const fields[] = { "run", NULL };

    if (get_field(call->params, "session"))
        return call_for_hosts_only(client, id, call, error);
    struct job *job = fields_known(call->params, "params", fields, error) < 0 ? NULL : find_job(client, call, error);
    if (!job || (job->client != client && require_operator(client, "cancelling another connection's run", error) < 0))
        return -1;
    client_result(client, id, must(json_object_new_object()));
    route_cancel(job, call->params);
    return 0;
}

static const struct {
    const char *name;
    method *call;
} methods[] = {
    { "hello", call_hello },
    { "announce", call_set_flag },
    { "renounce", call_set_flag },
    { "stdin", call_side },
    { "resize", call_side },
    { "cancel", call_cancel },
    { "status", call_status },
    { "metrics", call_metrics },
    { "keys", call_for_hosts_only },
    { "sessions", call_for_hosts_only },
    { "locate", call_for_hosts_only },
    { "hold", call_for_hosts_only },
    { "release", call_for_hosts_only },
};

static int dispatch(struct client *client, const char *id, const struct call *call, struct error *error)
{
    for (size_t i = 0; i < COUNT(methods); i++)
        if (strcmp(methods[i].name, call->method) == 0)
            return methods[i].call(client, id, call, error) < 0 ? RPC_REFUSED : 0;
    error_invalid(error, "method: there is no \"%s\"", call->method);
    return RPC_UNKNOWN_METHOD;
}

static void on_line(struct client *client, struct text line)
{
    struct call call;
    struct error error;
    int code = call_read(line, &call, &error);
    const char *id = call.id ? json_text(call.id, NULL) : "null";

    if (code == 0 && method_is_signed(call.method)) {
        struct job *job = job_new(client->set->context, client, &call, line.size);
        if (job)
            route_new(job);
        return;
    }
    code = code ?: dispatch(client, id, &call, &error);
    if (code != 0)
        client_refuse(client, id, code, &error, NULL);
    json_object_put(call.message);
}

static void on_input_ended(struct client *client)
{
    struct job *job;

    LIST_FOREACH(job, &client->jobs, client_link)
        job_end_input(job);
}

static void on_relieved(struct client *client)
{
    struct job *job;

    LIST_FOREACH(job, &client->jobs, client_link)
        if (job->channel)
            channel_pause(job->channel, false);
    routing_wake(client->set->context);
}

/* A host that loses the channel hangs up on its daemon, which then does as for any client that has gone. */
static void on_closing(struct client *client)
{
    for (struct job *job = LIST_FIRST(&client->jobs), *next; job; job = next) {
        next = LIST_NEXT(job, client_link);
        job_free(job);
    }
}

const struct client_handlers method_handlers = { on_line, on_input_ended, on_relieved, on_closing };
