#include "client/cli/results/save.h"

#include "client/cli/base/fields.h"
#include "proto/base/text.h"
#include "proto/scope/scope.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#define MAX_COMPONENTS (TASK_MAX_DEPTH + 1)

int destination_open(struct destination *destination, struct error *error)
{
    auto_free char *parent = must(strdup(destination->path));

    for (char *slash = strchr(parent + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(parent, 0777); /* a failure that matters shows below */
        *slash = '/';
    }
    if (mkdir(destination->path, 0777) == 0 || errno == EEXIST)
        destination->fd = open(destination->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (destination->fd < 0)
        return error_invalid(error, "cannot save files in %s: %s", destination->path, strerror(errno));
    return 0;
}

/* Splits `name` in place. Returns 0 unless it is a plain relative path, which cannot lead upwards. */
static size_t split_name(char *name, char *components[MAX_COMPONENTS])
{
    size_t count = 0;

    while (name) {
        char *component = strsep(&name, "/");
        if (count == MAX_COMPONENTS || !*component || strcmp(component, ".") == 0 || strcmp(component, "..") == 0)
            return 0;
        components[count++] = component;
    }
    return count;
}

/* Whether the pattern names the file or a folder above it. Bit i of `reached`: i components can be consumed. */
static bool pattern_takes(const char *pattern, char *const *components, size_t count)
{
    auto_free char *copy = must(strdup(pattern));
    char *rest = NULL;
    uint64_t reached = 1;

    for (char *part = strtok_r(copy, "/", &rest); part && reached; part = strtok_r(NULL, "/", &rest)) {
        uint64_t next = 0;
        if (strcmp(part, ".") == 0)
            continue;
        for (size_t i = 0; i < count; i++) {
            if (!(reached >> i & 1))
                continue;
            if (strcmp(part, "**") == 0)
                next |= ~0ULL << i;
            else if (fnmatch(part, components[i], 0) == 0)
                next |= 2ULL << i;
        }
        reached = next;
    }
    return reached != 0;
}

static bool is_wanted(struct json_object *patterns, char *const *components, size_t count)
{
    for (size_t i = 0; i < list_length(patterns); i++)
        if (pattern_takes(json_object_get_string(json_object_array_get_idx(patterns, i)), components, count))
            return true;
    return !patterns;
}

bool patterns_take(struct json_object *patterns, const char *name)
{
    auto_free char *copy = must(strdup(name));
    char *components[MAX_COMPONENTS];
    size_t count = split_name(copy, components);

    return patterns && count > 0 && is_wanted(patterns, components, count);
}

/* Opens the folder that is to hold the last component, making what is missing and following no link. */
static int open_parent(int top, char *const *components, size_t count)
{
    int folder = fcntl(top, F_DUPFD_CLOEXEC, 0);

    for (size_t i = 0; folder >= 0 && i + 1 < count; i++) {
        auto_fd int above = fd_release(&folder);
        if (mkdirat(above, components[i], 0777) == 0 || errno == EEXIST)
            folder = openat(above, components[i], O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    }
    return folder;
}

/* Always a new inode, renamed into place if need be: no link of either kind is ever written through. */
static int write_new_file(int folder, const char *name, const struct bytes *content, mode_t mode, bool replace)
{
    char temporary[64];

    snprintf(temporary, sizeof temporary, ".sallyport-%d-%" PRIu64, getpid(), monotonic_us());
    const char *created = replace ? temporary : name;
    auto_fd int fd = openat(folder, created, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (fd < 0)
        return -1;
    if (write_all(fd, content->data, content->size) == 0 && (!replace || renameat(folder, created, folder, name) == 0))
        return 0;
    int errnum = errno;
    unlinkat(folder, created, 0);
    errno = errnum;
    return -1;
}

static int save_file(const struct destination *destination, const char *name, struct json_object *file,
                     struct error *error)
{
    auto_free char *split = must(strdup(name));
    char *components[MAX_COMPONENTS];
    size_t count = split_name(split, components);
    struct bytes content = { 0 };

    if (count == 0)
        return error_invalid(error, "that is not a name beneath the folder");
    if (!is_wanted(destination->patterns, components, count))
        return 0;
    if (field_count(file) == 0 || field_bytes(file, "", "data", MESSAGE_MAX_BYTES, &content, error) <= 0)
        return error_invalid(error, "the result does not hold its bytes");

    mode_t mode = json_object_get_boolean(get_field(file, "executable")) ? 0777 : 0666;
    auto_fd int folder = open_parent(destination->fd, components, count);
    int status = folder < 0 ? -1 : write_new_file(folder, components[count - 1], &content, mode, destination->replace);
    if (status < 0 && errno == EEXIST)
        error_invalid(error, "it exists already, and only --out replaces files");
    else if (status < 0)
        error_invalid(error, "%s",
                      errno == ENOTDIR ? "a link or a file is where its folder should be" : strerror(errno));
    free(content.data);
    return status;
}

size_t destination_save(const struct destination *destination, struct json_object *files, struct error *error)
{
    size_t failures = 0;

    if (field_count(files) == 0)
        return 0;
    json_object_object_foreach(files, name, file) {
        struct error this_one;
        if (save_file(destination, name, file, &this_one) < 0 && failures++ == 0)
            error_invalid(error, "cannot save %.200s in %s: %s", name, destination->path, this_one.message);
    }
    return failures;
}
