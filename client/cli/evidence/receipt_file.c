#include "client/cli/evidence/receipt_file.h"

#include "client/cli/print/terminal.h"
#include "proto/base/text.h"

#include <fcntl.h>
#include <sys/stat.h>

static int reserve(struct reserved_file *file, const char *path, const char *ending, int flags, mode_t mode,
                   struct error *error)
{
    if (asprintf(&file->path, "%s%s", path, ending) < 0)
        abort();
    file->fd = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    file->is_placeholder = file->fd >= 0;
    if (file->fd < 0 && errno == EEXIST)
        file->fd = open(file->path, O_WRONLY | O_CLOEXEC | flags);
    return file->fd < 0 ? error_invalid(error, "--receipt: %s: %s", file->path, strerror(errno)) : 0;
}

int receipt_file_open(struct receipt_file *file, const char *path, const char *payload, const char *key_pem,
                      struct error *error)
{
    struct stat status;

    file->payload = payload;
    file->key_pem = key_pem;
    if (reserve(&file->receipt, path, "", 0, 0666, error) < 0)
        return -1;
    /* There is no "beside" for /dev/stdout or a pipe. */
    if (lstat(path, &status) < 0 || !S_ISREG(status.st_mode))
        return 0;
    /* Private, since its variables and files may be secret. The receipt holds without it, so the run goes on. */
    if (reserve(&file->request, path, REQUEST_FILE_ENDING, O_NOFOLLOW | O_NONBLOCK, 0600, error) < 0)
        say("%s; the request will not be saved", error->message);
    return key_pem ? reserve(&file->key, path, ".pub", O_NOFOLLOW | O_NONBLOCK, 0666, error) : 0;
}

/* Writes `json`, or else `text`. */
static bool fill(struct reserved_file *file, struct json_object *json, const char *text)
{
    /* EINVAL: a pipe or a device, which has nothing to cut. */
    if ((ftruncate(file->fd, 0) < 0 && errno != EINVAL) ||
        (json ? write_json(file->fd, json) : write_all(file->fd, text, strlen(text))) < 0) {
        say("--receipt: %s: %s", file->path, strerror(errno));
        return false;
    }
    file->is_placeholder = false;
    return true;
}

bool receipt_file_save(struct receipt_file *file, struct json_object *receipt)
{
    if (!receipt) {
        say("--receipt: the daemon's result holds no receipt, so %s was not written", file->receipt.path);
        return false;
    }
    if (!fill(&file->receipt, receipt, ""))
        return false;
    bool saved = !file->request.path || file->request.fd < 0 || fill(&file->request, NULL, file->payload);
    if (file->key.path)
        return fill(&file->key, NULL, file->key_pem) && saved;
    if (file->key_pem)
        (void)fprintf(stderr, "sallyport: the receipt was signed by this key:\n%s", file->key_pem);
    return saved;
}

static void release(struct reserved_file *file)
{
    if (!file->path)
        return;
    if (file->is_placeholder)
        unlink(file->path);
    fd_drop(&file->fd);
    free(file->path);
}

void receipt_file_close(struct receipt_file *file)
{
    release(&file->receipt);
    release(&file->request);
    release(&file->key);
}
