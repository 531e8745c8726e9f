#include "proto/messages/report.h"

#include "proto/base/utf8.h"

const char *const outcome_names[OUTCOME_COUNT] = {
    "exited",       "signaled",  "wall_timeout", "cpu_timeout", "memory_limit",
    "output_limit", "cancelled", "exec_failed",  "lost",
};
const char *const killer_names[KILLER_COUNT] = {
    NULL,       "supervisor", "kernel",   "daemon",   "backstop", "client",
    "operator", "revocation", "shutdown", "overload", "expiry",   "guard",
};
const char *const exec_step_names[EXEC_STEP_COUNT] = { "task", "files", "cwd", "exec", "terminal", "stdin" };
const char *const hint_names[HINT_COUNT] = { NULL, "debug", "setuid", "unix_socket", "network", "listen" };
const char *const omission_names[OMIT_COUNT] = {
    "symlink",       "not_regular",   "unreadable",       "bad_name", "too_deep",
    "collect_bytes", "collect_files", "too_many_entries", "no_match", "interrupted",
};

#define FIELD_IS_TEXT(field) (FIELD_ENDS(field) && utf8_is_printable(field, strlen(field)))

size_t ready_size(const struct ready *ready)
{
    return offsetof(struct ready, notes) + ready->count * sizeof(struct note);
}

struct ready *ready_copy(const struct ready *ready)
{
    return memcpy(must(malloc(ready_size(ready))), ready, ready_size(ready));
}

size_t entry_name_cost(const char *path)
{
    size_t cost = 0;
    for (; *path; path++)
        cost += *path == '"' || *path == '\\' ? 2 : 1;
    return cost;
}

static bool ready_is_valid(const struct ready *ready, size_t size)
{
    if (size < offsetof(struct ready, notes) || ready->count > READY_MAX_NOTES || size != ready_size(ready))
        return false;
    for (uint32_t i = 0; i < ready->count; i++) {
        const struct note *note = &ready->notes[i];
        if (note->control >= CONTROL_COUNT || note->kind > NOTE_TEXT || !FIELD_IS_TEXT(note->key) ||
            (note->kind == NOTE_TEXT && !FIELD_IS_TEXT(note->text)))
            return false;
    }
    return true;
}

static bool verdict_is_valid(const struct verdict *verdict)
{
    if (verdict->outcome >= OUTCOME_COUNT || (verdict->killer > KILLER_KERNEL && verdict->killer != KILLER_GUARD) ||
        verdict->exec_step >= EXEC_STEP_COUNT || verdict->denial_count > VERDICT_MAX_DENIALS)
        return false;
    for (uint32_t i = 0; i < verdict->denial_count; i++)
        if (verdict->denials[i].hint >= HINT_COUNT)
            return false;
    return true;
}

/* Clients make files of these names, so none may lead out of a folder. */
static bool path_stays_inside(const char *path)
{
    for (;;) {
        size_t length = strcspn(path, "/");
        if (length <= 2 && strspn(path, ".") >= length)
            return false;
        if (!path[length])
            return true;
        path += length + 1;
    }
}

static bool entry_is_valid(const struct path_entry *entry)
{
    return entry->kind < ENTRY_KIND_COUNT && entry->omission < OMIT_COUNT && FIELD_IS_TEXT(entry->path) &&
           (entry->kind == ENTRY_OMITTED || path_stays_inside(entry->path));
}

bool report_is_valid(const union report *report, size_t size)
{
    if (size < sizeof report->type)
        return false;
    switch (report->type) {
    case MESSAGE_FAILED:
        return size == sizeof report->failure && report->failure.kind <= FAILURE_LAUNCHER &&
               report->failure.control < CONTROL_COUNT && FIELD_ENDS(report->failure.step) &&
               FIELD_ENDS(report->failure.remedy);
    case MESSAGE_PARKED:
    case MESSAGE_FILES_WRITTEN:
    case MESSAGE_SERVING:
        return size == sizeof report->type;
    case MESSAGE_READY:
        return ready_is_valid(&report->ready, size);
    case MESSAGE_VERDICT:
        return size == sizeof report->verdict && verdict_is_valid(&report->verdict) &&
               FIELD_ENDS(report->verdict.stdin_file.sha256);
    case MESSAGE_ENTRY:
        return size == sizeof report->entry && entry_is_valid(&report->entry);
    case MESSAGE_DATA:
        return size <= sizeof report->data;
    case MESSAGE_DONE:
        return size == sizeof report->done;
    default:
        return false;
    }
}
