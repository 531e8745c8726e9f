#include "launcher/supervisor/waits.h"

#include "launcher/supervisor/views.h"
#include "proto/kernel/kernel_file.h"
#include "proto/messages/session.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>

#define MAX_THREADS 512
#define REST_TO_WORK 50

struct threads {
    size_t count;
    struct thread {
        int id;
        uint64_t waited_us;
    } of[MAX_THREADS];
};

static bool add(struct threads *threads, const char *name)
{
    int id = (int)strtol(name, NULL, 10);

    if (id > 1)
        threads->of[threads->count++] = (struct thread){ id };
    return threads->count < MAX_THREADS;
}

static DIR *open_listing(const char *path)
{
    return fdopendir(openat(views.proc, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

static void list_process(struct threads *threads, const char *id)
{
    char path[NAME_MAX + sizeof "/task"];

    snprintf(path, sizeof path, "%s/task", id);
    DIR *listing = open_listing(path);
    for (const struct dirent *entry; listing && (entry = readdir(listing)) && add(threads, entry->d_name);)
        continue;
    if (listing)
        closedir(listing);
}

static void list_run(struct threads *threads)
{
    DIR *listing = open_listing(".");

    for (const struct dirent *entry; listing && threads->count < MAX_THREADS && (entry = readdir(listing));)
        if (strtol(entry->d_name, NULL, 10) > 1)
            list_process(threads, entry->d_name);
    if (listing)
        closedir(listing);
}

static void list_command(struct threads *threads, const struct sandbox *sandbox)
{
    const struct cgroup_place *place = &sandbox->plan.cgroup;
    char path[4 * CGROUP_NAME_BYTES], line[32];

    snprintf(path, sizeof path, "./%s/" COMMAND_CGROUP_FORMAT "/%s", cgroup_tree_for(place, CGROUP_PIDS)->name,
             sandbox->serial, place->version == 2 ? "cgroup.threads" : "tasks");
    FILE *members = fdopen(openat(views.cgroups, path, O_RDONLY | O_CLOEXEC), "r");
    while (members && fgets(line, sizeof line, members) && add(threads, line))
        continue;
    if (members)
        (void)fclose(members);
}

/* The second figure, in nanoseconds. */
static uint64_t waited_us(int id)
{
    char path[32], text[96];

    snprintf(path, sizeof path, "%d/schedstat", id);
    const char *second = kernel_file_read(views.proc, path, text, sizeof text) < 0 ? NULL : strchr(text, ' ');
    return second ? strtoull(second, NULL, 10) / 1000 : 0;
}

static uint64_t earlier_us(const struct threads *earlier, int id)
{
    for (size_t i = 0; i < earlier->count; i++)
        if (earlier->of[i].id == id)
            return earlier->of[i].waited_us;
    return 0;
}

void waits_look(struct watch *watch, bool is_last)
{
    static struct threads looks[2];
    static uint64_t count, next_us;
    uint64_t began_us = monotonic_us();

    if (is_last ? count == 0 : began_us < next_us)
        return;
    const struct threads *earlier = &looks[count % 2];
    struct threads *now = &looks[++count % 2];

    now->count = 0;
    if (watch->sandbox->kind == KIND_COMMAND)
        list_command(now, watch->sandbox);
    else
        list_run(now);
    for (struct thread *thread = now->of; thread < now->of + now->count; thread++) {
        uint64_t before_us = earlier_us(earlier, thread->id), total_us = waited_us(thread->id);

        thread->waited_us = MAX(total_us, before_us);
        /* The first look only sets the mark: it includes waits from before the clock started. */
        if (count > 1)
            watch->verdict.cpu_wait_us += MIN(thread->waited_us - before_us, began_us - watch->started_us);
    }
    next_us = began_us + (monotonic_us() - began_us) * REST_TO_WORK;
}
