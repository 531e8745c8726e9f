#include "launcher/supervisor/files/sender.h"

#include "proto/base/utf8.h"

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

void send_omission(struct sender *sender, const char *path, enum omission why)
{
    if (sender->done.omitted_count++ < ENTRY_MAX_OMITTED)
        send_entry((struct path_entry){ .kind = ENTRY_OMITTED, .omission = why }, path);
}

static bool name_is_good(const char *path)
{
    size_t length = strlen(path);
    return length < ENTRY_PATH_BYTES && utf8_is_printable(path, length);
}

void send_change(struct sender *sender, enum entry_kind kind, const char *path)
{
    if (!name_is_good(path) || sender->changes_left == 0 || entry_name_cost(path) > sender->name_bytes_left) {
        sender->done.changes_complete = false;
        return;
    }
    sender->changes_left--;
    sender->name_bytes_left -= entry_name_cost(path);
    send_entry((struct path_entry){ .kind = kind }, path);
}

static int by_text(const void *left, const void *right)
{
    return strcmp(left, right);
}

/* Only paths that are sent or listed are kept: the supervisor's memory is outside the run's limit. */
static bool is_first_offer(struct sender *sender, const char *path, enum omission why)
{
    if (tfind(path, &sender->offered, by_text))
        return false;
    if (why == OMIT_COUNT || sender->done.omitted_count < ENTRY_MAX_OMITTED)
        must(tsearch(must(strdup(path)), &sender->offered, by_text));
    return true;
}

static enum omission why_not(const struct sender *sender, const char *path, const struct stat *entry)
{
    if (!S_ISREG(entry->st_mode))
        return S_ISLNK(entry->st_mode) ? OMIT_SYMLINK : OMIT_NOT_REGULAR;
    if (!name_is_good(path))
        return OMIT_BAD_NAME;
    if (sender->files_left == 0 || entry_name_cost(path) > sender->name_bytes_left)
        return OMIT_COLLECT_FILES;
    return (uint64_t)entry->st_size > sender->bytes_left ? OMIT_COLLECT_BYTES : OMIT_COUNT;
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

void send_file(struct sender *sender, int folder, const char *name, const char *path, const struct stat *entry)
{
    struct stat opened;

    enum omission why = why_not(sender, path, entry);
    if (!is_first_offer(sender, path, why))
        return;
    if (why != OMIT_COUNT) {
        send_omission(sender, path, why);
        return;
    }
    /* The host can still change a workspace, so what was opened is checked again, and opening cannot block. */
    auto_fd int file = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (file < 0 || fstat(file, &opened) < 0 || why_not(sender, path, &opened) != OMIT_COUNT) {
        send_omission(sender, path, OMIT_UNREADABLE);
        return;
    }
    sender->files_left--;
    sender->bytes_left -= (uint64_t)opened.st_size;
    sender->name_bytes_left -= entry_name_cost(path);
    send_entry((struct path_entry){ .kind = ENTRY_FILE, .executable = (opened.st_mode & S_IXUSR) != 0 }, path);
    if (send_contents(file, (uint64_t)opened.st_size) < 0) {
        sender->done.omitted_count++;
        send_entry((struct path_entry){ .kind = ENTRY_OMITTED, .omission = OMIT_UNREADABLE }, path);
    }
}

void send_done(const struct sender *sender)
{
    send_or_exit(&sender->done, sizeof sender->done);
}
