/* The arithmetic is that of the kernel's fs/exec.c. */
#include "daemon/core/admission/exec_size.h"

#include "proto/messages/variables.h"

#include <inttypes.h>

#define STRING_MAX_PAGES 32
#define ROOM_MIN_BYTES (128 * KIB)
#define ROOM_MAX_BYTES (6 * MIB)
#define REMEDY "send bulk data as task.stdin or task.files"

struct tally {
    uint64_t count, bytes;
    const char *search; /* the value of PATH */
};

static void add_string(struct tally *tally, const char *text)
{
    tally->count++;
    tally->bytes += strlen(text) + 1;
}

static void add_variable(struct tally *tally, const char *variable)
{
    add_string(tally, variable);
    if (strncmp(variable, "PATH=", strlen("PATH=")) == 0)
        tally->search = variable + strlen("PATH=");
}

static bool task_replaces(const struct task *task, const char *variable)
{
    size_t length = strcspn(variable, "=") + 1;

    for (size_t i = 0; i < task->variable_count; i++)
        if (strncmp(task->variables[i], variable, length) == 0)
            return true;
    return false;
}

static void add_own_variables(struct tally *tally, const struct task *task, char *const *variables)
{
    for (; *variables; variables++)
        if (!task_replaces(task, *variables))
            add_variable(tally, *variables);
}

/* The program's path counts too. Which folder has it is not known here, so this takes the shortest. */
static size_t least_path_bytes(const char *program, const char *search)
{
    size_t shortest = strchr(program, '/') ? 0 : SIZE_MAX;

    while (shortest > 0) {
        size_t length = strcspn(search, ":");
        shortest = MIN(shortest, length > 0 ? length + 1 : 0);
        if (!search[length])
            break;
        search += length + 1;
    }
    return shortest + strlen(program) + 1;
}

static int add_task(struct tally *tally, const struct task *task, struct error *error)
{
    size_t most = STRING_MAX_PAGES * (size_t)getpagesize() - 1;

    for (size_t i = 0; i < task->arg_count; i++) {
        if (strlen(task->args[i]) > most)
            return error_set(error, REASON_TOO_LARGE,
                             "task.argv[%zu]: is too long: %zu bytes, and the kernel takes %zu at most; " REMEDY, i,
                             strlen(task->args[i]), most);
        add_string(tally, task->args[i]);
    }
    for (size_t i = 0; i < task->variable_count; i++) {
        const char *variable = task->variables[i];
        if (strlen(variable) > most) {
            auto_free char *name = must(strndup(variable, strcspn(variable, "=")));
            return error_set(
                error, REASON_TOO_LARGE,
                "task.env.%.80s: is too long: %zu bytes with its name, and the kernel takes %zu at most; " REMEDY, name,
                strlen(variable), most);
        }
        add_variable(tally, variable);
    }
    return 0;
}

int exec_size_check(const struct request *request, uint64_t stack_bytes, struct error *error)
{
    const struct task *task = &request->task;
    uint64_t page = (uint64_t)getpagesize();
    struct tally tally = { .search = "" };

    if (add_task(&tally, task, error) < 0)
        return -1;
    add_own_variables(&tally, task, base_variables);
    if (request->scope.network == NETWORK_PROXY)
        add_own_variables(&tally, task, proxy_variables);
    tally.bytes += least_path_bytes(task->args[0], tally.search);

    uint64_t needed = tally.bytes + tally.count * sizeof(char *);
    uint64_t room = MAX(MIN(stack_bytes / 4, ROOM_MAX_BYTES), ROOM_MIN_BYTES);
    /* A very small stack may not even hold the strings. */
    if (needed <= room) {
        needed = tally.bytes + sizeof(char *);
        room = stack_bytes / page * page;
    }
    if (needed <= room)
        return 0;
    return error_set(error, REASON_TOO_LARGE,
                     "task.argv and task.env: need %" PRIu64 " bytes of the stack, and the kernel allows %" PRIu64
                     " when stack_bytes is %" PRIu64 "; raise that limit, or " REMEDY,
                     needed, room, stack_bytes);
}
