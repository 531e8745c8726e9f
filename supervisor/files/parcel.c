#include "supervisor/files/parcel.h"

#include "proto/base/utf8.h"
#include "supervisor/files/files.h"

#include <fcntl.h>
#include <search.h>
#include <stdio.h>

static void send_or_exit(const void *message, size_t size)
{
    if (channel_send(FD_CHANNEL, message, size, NULL) < 0)
        _exit(EXIT_FAILURE);
}

static void send_entry(struct path_entry entry, const char *path)
{
    entry.type = MESSAGE_ENTRY;
    snprintf(entry.path, sizeof entry.path, "%s", *path ? path : ".");
    utf8_make_printable(entry.path);
    send_or_exit(&entry, sizeof entry);
}

void parcel_omit(struct parcel *parcel, const char *path, enum omission why)
{
    if (parcel->done.omitted_count++ < ENTRY_MAX_OMITTED)
        send_entry((struct path_entry){ .kind = ENTRY_OMITTED, .omission = why }, path);
}

static bool name_is_good(const char *path)
{
    size_t length = strlen(path);
    return length < ENTRY_PATH_BYTES && utf8_is_printable(path, length);
}

void parcel_add_change(struct parcel *parcel, enum entry_kind kind, const char *path)
{
    if (!name_is_good(path) || parcel->changes_left == 0 || entry_name_cost(path) > parcel->name_bytes_left) {
        parcel->done.changes_complete = false;
        return;
    }
    parcel->changes_left--;
    parcel->name_bytes_left -= entry_name_cost(path);
    send_entry((struct path_entry){ .kind = kind }, path);
}

static int by_text(const void *left, const void *right)
{
    return strcmp(left, right);
}

/* Only paths that are sent or listed are kept: the supervisor's memory is outside the run's limit. */
static bool is_first_offer(struct parcel *parcel, const char *path, enum omission why)
{
    if (tfind(path, &parcel->offered, by_text))
        return false;
    if (why == OMIT_COUNT || parcel->done.omitted_count < ENTRY_MAX_OMITTED)
        must(tsearch(must(strdup(path)), &parcel->offered, by_text));
    return true;
}

static enum omission why_not(const struct parcel *parcel, const char *path, const struct stat *entry)
{
    if (!S_ISREG(entry->st_mode))
        return S_ISLNK(entry->st_mode) ? OMIT_SYMLINK : OMIT_NOT_REGULAR;
    if (!name_is_good(path))
        return OMIT_BAD_NAME;
    if (parcel->files_left == 0 || entry_name_cost(path) > parcel->name_bytes_left)
        return OMIT_COLLECT_FILES;
    return (uint64_t)entry->st_size > parcel->bytes_left ? OMIT_COLLECT_BYTES : OMIT_COUNT;
}

static int send_contents(int file, uint64_t size)
{
    static struct data data; /* with no initializer, it takes no room in the executable */

    data.type = MESSAGE_DATA;
    while (size > 0) {
        ssize_t got = read(file, data.bytes, MIN(size, sizeof data.bytes));
        if (got <= 0)
            return -1;
        send_or_exit(&data, offsetof(struct data, bytes) + (size_t)got);
        size -= (uint64_t)got;
    }
    return 0;
}

void parcel_add_file(struct parcel *parcel, int folder, const char *name, const char *path, const struct stat *entry)
{
    struct stat opened;

    enum omission why = why_not(parcel, path, entry);
    if (!is_first_offer(parcel, path, why))
        return;
    if (why != OMIT_COUNT) {
        parcel_omit(parcel, path, why);
        return;
    }
    /* The host can still change a workspace, so what was opened is checked again, and opening cannot block. */
    auto_fd int file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || fstat(file, &opened) < 0 || why_not(parcel, path, &opened) != OMIT_COUNT) {
        parcel_omit(parcel, path, OMIT_UNREADABLE);
        return;
    }
    parcel->files_left--;
    parcel->bytes_left -= (uint64_t)opened.st_size;
    parcel->name_bytes_left -= entry_name_cost(path);
    send_entry((struct path_entry){ .kind = ENTRY_FILE, .executable = (opened.st_mode & S_IXUSR) != 0 }, path);
    if (send_contents(file, (uint64_t)opened.st_size) < 0) {
        parcel->done.omitted_count++;
        send_entry((struct path_entry){ .kind = ENTRY_OMITTED, .omission = OMIT_UNREADABLE }, path);
    }
}

/* What was asked for by name comes first, in case the limits do not stretch to an overlay's contents too. */
void files_send(const struct sandbox *sandbox, const struct release *release)
{
    struct parcel parcel = {
        .bytes_left = sandbox->limits.of[LIMIT_COLLECT_BYTES],
        .files_left = sandbox->limits.of[LIMIT_COLLECT_FILES],
        .changes_left = ENTRY_MAX_CHANGES,
        .name_bytes_left = ENTRY_NAMES_MAX_BYTES,
        .done = { .type = MESSAGE_DONE, .changes_complete = true },
    };

    if (release->pattern_count > 0)
        collect_patterns(&parcel, release);
    if (sandbox->overlay_upper >= 0)
        collect_changes(&parcel, sandbox->overlay_lower, sandbox->overlay_upper);
    send_or_exit(&parcel.done, sizeof parcel.done);
}
