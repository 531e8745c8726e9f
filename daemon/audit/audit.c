#include "daemon/audit/key.h"
#include "daemon/audit/parts.h"
#include "daemon/log.h"
#include "daemon/state.h"
#include "proto/base/locations.h"

#include <fcntl.h>
#include <signal.h>

int audit_observe(struct audit *audit, int status)
{
    int saved = errno;

    if (status < 0 && !audit->failing)
        log_line("audit: cannot write the log (%s); runs that cannot be recorded are refused", strerror(saved));
    if (status == 0 && audit->failing)
        log_line("audit: the log is being written again");
    audit->failing = status < 0;
    errno = saved;
    return status;
}

static int append(struct audit *audit, const char *type, struct json_object *fields)
{
    size_t size;
    const char *text = json_text(fields, &size);

    return chain_append(&audit->chain, type, text, size);
}

static int pay(struct audit *audit, const char *type, struct json_object **owed)
{
    if (*owed && append(audit, type, *owed) < 0)
        return -1;
    json_object_put(*owed);
    *owed = NULL;
    return 0;
}

/* Damage comes first: the next seal will cover it up, unless the chain itself tells of it. */
int audit_catch_up(struct audit *audit)
{
    if (pay(audit, "damage", &audit->owed_damage) < 0 || pay(audit, "started", &audit->owed_start) < 0)
        return -1;
    return runs_catch_up(audit);
}

int audit_write(struct audit *audit, const char *type, struct json_object *fields)
{
    return audit_catch_up(audit) < 0 || append(audit, type, fields) < 0 ? audit_observe(audit, -1) : 0;
}

static struct json_object *describe_daemon(const struct daemon *daemon)
{
    struct json_object *fields = must(json_object_new_object());

    put_string(fields, "daemon_version", SALLYPORT_VERSION);
    put_string(fields, "audience", daemon_audience(daemon));
    put_string(fields, "receipt_key", daemon->receipt_key.public.id);
    put_integer(fields, "audit_max_bytes", (int64_t)daemon->config->settings.audit_max_bytes);
    return fields;
}

static void owe_start(struct audit *audit, const struct recovery *recovery)
{
    audit->owed_start = describe_daemon(audit->daemon);
    put_integer(audit->owed_start, "unsealed", (int64_t)recovery->unsealed);
    put_integer(audit->owed_start, "torn_bytes", (int64_t)recovery->torn_bytes);
    if (recovery->torn_bytes > 0)
        log_line("audit: dropping a torn last line of %zu bytes", (size_t)recovery->torn_bytes);
    if (!recovery->damaged)
        return;
    log_line("audit: the log is damaged (%s); going on in a new segment; see sallyport audit verify",
             recovery->damage.message);
    audit->owed_damage = must(json_object_new_object());
    put_string(audit->owed_damage, "message", recovery->damage.message);
}

/* Also when no record could be written: lowering the bound is a way out of a full disk. */
static void apply_bound(struct audit *audit)
{
    const struct chain *chain = &audit->chain;

    if (!audit->owed_damage && chain->last.seq > 0)
        sealer_note(chain->sealer, &chain->last, chain->last_place, audit->daemon->config->settings.audit_max_bytes);
}

static void on_summary(EVENT_ARGUMENTS(context))
{
    refusals_summarize(context);
}

/* A limit on file size must fail a write, not kill us. Blocked, not ignored, since spawning clears the mask. */
static void block_file_size_signal(void)
{
    sigset_t signals;

    sigemptyset(&signals);
    sigaddset(&signals, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
}

int audit_open(struct daemon *daemon, int state, struct error *error)
{
    const char *state_dir = daemon->options.state_dir;
    auto_free char *folder = path_join(state_dir, AUDIT_FOLDER);
    struct audit *audit = daemon->audit = must(malloc(sizeof *audit));
    struct recovery recovery;

    *audit = (struct audit){ daemon, .chain = { daemon, .folder = -1, .fd = -1 }, .spent.fd = -1 };
    TAILQ_INIT(&audit->owed_ends);
    audit->summary = must(evtimer_new(daemon->base, on_summary, audit));
    block_file_size_signal();
    if (receipt_key_open(state, state_dir, &daemon->receipt_key, error) < 0 || folder_make(folder, 0700, error) < 0)
        return -1;
    audit->chain.folder = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (audit->chain.folder < 0)
        return error_invalid(error, "cannot open %s: %s", folder, strerror(errno));

    chain_recover(&audit->chain, folder, &recovery);
    if (spent_open(&audit->spent, state_dir, daemon->ledger, runs_restore, audit, error) < 0)
        return -1;
    fsync(state);
    audit->chain.sealer = sealer_start(audit->chain.folder, audit->spent.fd, &daemon->receipt_key, &recovery.seal);
    if (!audit->chain.sealer)
        return error_invalid(error, "cannot start the audit log's thread: %s", strerror(errno));
    owe_start(audit, &recovery);
    audit_observe(audit, audit_catch_up(audit));
    apply_bound(audit);
    return 0;
}

void audit_reloaded(struct audit *audit)
{
    auto_json struct json_object *fields = describe_daemon(audit->daemon);

    audit_write(audit, "reloaded", fields);
    apply_bound(audit);
}

void audit_close(struct daemon *daemon)
{
    struct audit *audit = daemon->audit;

    if (audit->chain.sealer) {
        auto_json struct json_object *fields = must(json_object_new_object());
        put_integer(fields, "uptime_ms", (int64_t)((monotonic_us() - daemon->started_us) / 1000));
        refusals_summarize(audit);
        audit_write(audit, "stopped", fields);
        sealer_stop(audit->chain.sealer);
    }
    json_object_put(audit->owed_damage);
    json_object_put(audit->owed_start);
    event_free(audit->summary);
    spent_close(&audit->spent);
    fd_drop(&audit->chain.fd);
    fd_drop(&audit->chain.folder);
    free(audit);
    daemon->audit = NULL;
}
