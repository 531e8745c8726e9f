#include "daemon/config/secrets.h"

#include "proto/base/locations.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* No message says anything of the value. */
static const char *trim_and_check(struct secret *secret, size_t size)
{
    size_t start = strncmp(secret->value, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0 ? strlen(BYTE_ORDER_MARK) : 0;
    char *value = memmove(secret->value, secret->value + start, size - start);

    size -= start;
    while (size > 0 && (value[size - 1] == '\n' || value[size - 1] == '\r'))
        size--;
    for (size_t i = 0; i < size; i++)
        if ((unsigned char)value[i] < ' ' || value[i] == '\x7f')
            return "has several lines or a control character, which no header can carry; save one line, as UTF-8";
    if (size < SECRET_MIN_BYTES || size > SECRET_MAX_BYTES)
        return "must hold 4 to 8,192 bytes";
    if (value[0] == ' ' || value[size - 1] == ' ')
        return "begins or ends with a space, which a header would lose; remove it";
    secret->size = (uint32_t)size;
    return NULL;
}

static const char *read_value(const char *folder, struct secret *secret)
{
    auto_free char *path = path_join(folder, secret->name);
    auto_fd int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat seen;

    if (file < 0 || fstat(file, &seen) < 0 || !S_ISREG(seen.st_mode))
        return "is not a file that the daemon can read";
    if (seen.st_mode & (S_IRWXG | S_IRWXO))
        return "is open to others than its owner; give it mode 0600";
    ssize_t size = read(file, secret->value, sizeof secret->value);
    return size < 0 ? "cannot be read" : trim_and_check(secret, seen.st_size > size ? 0 : (size_t)size);
}

static int names_secret(const struct dirent *entry)
{
    return secret_name_is_valid(entry->d_name);
}

struct secrets secrets_load(const char *config_folder)
{
    auto_free char *folder = path_join(config_folder, "secrets");
    auto_free struct dirent **entries = NULL;
    int count = scandir(folder, &entries, names_secret, alphasort);
    struct secrets secrets = { (size_t)MIN(MAX(count, 0), CONFIG_MAX_SECRETS) };
    size_t bytes = secrets.count * sizeof *secrets.all;

    if (count <= 0)
        return secrets;
    secrets.all = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (secrets.all == MAP_FAILED || madvise(secrets.all, bytes, MADV_DONTDUMP) < 0 ||
        madvise(secrets.all, bytes, MADV_WIPEONFORK) < 0)
        abort();
    for (int i = 0; i < count; i++) {
        if (i < CONFIG_MAX_SECRETS) {
            memcpy(secrets.all[i].name, entries[i]->d_name, strlen(entries[i]->d_name));
            secrets.all[i].problem = read_value(folder, &secrets.all[i]);
        }
        free(entries[i]);
    }
    return secrets;
}

void secrets_clear(struct secrets *secrets)
{
    if (secrets->all)
        munmap(secrets->all, secrets->count * sizeof *secrets->all);
    *secrets = (struct secrets){ 0 };
}

const struct secret *secrets_find(const struct secrets *secrets, const char *name)
{
    static struct secret missing = { .problem = "does not exist" };
    static struct secret unread = { .problem = "is not among the first 1,024, and no more are read" };

    for (size_t i = 0; i < secrets->count; i++)
        if (strcmp(secrets->all[i].name, name) == 0)
            return &secrets->all[i];
    return secrets->count == CONFIG_MAX_SECRETS ? &unread : &missing;
}
