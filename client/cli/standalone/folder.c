#include "client/cli/standalone/folder.h"

#include "client/cli/base/fields.h"
#include "client/cli/base/host.h"
#include "client/cli/standalone/secrets.h"
#include "proto/base/locations.h"
#include "proto/base/text.h"
#include "proto/scope/scope.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/un.h>

#define FOLDER_TEMPLATE "sallyport-XXXXXX"
#define PARENT_MAX_BYTES (sizeof(((struct sockaddr_un *)0)->sun_path) - sizeof("/" FOLDER_TEMPLATE "/socket"))

static char *make_folder(struct json_object *scope, bool has_disk, struct sweeper *sweeper, struct error *error)
{
    /* Disks and images are files in the daemon's state folder, so that must not be in memory. */
    const char *const for_disks[] = { getenv("TMPDIR"), "/var/tmp", "/tmp" };
    const char *const usual[] = { getenv("XDG_RUNTIME_DIR"), getenv("TMPDIR"), "/tmp", "/dev/shm", "/var/tmp", "/run" };
    const char *const *parents = has_disk ? for_disks : usual;

    for (size_t i = 0; i < (has_disk ? COUNT(for_disks) : COUNT(usual)); i++) {
        auto_free char *parent = parents[i] ? realpath(parents[i], NULL) : NULL;
        if (!parent || strlen(parent) > PARENT_MAX_BYTES || scope_folder_holding(scope, parent))
            continue;
        char *folder = path_join(parent, FOLDER_TEMPLATE);
        if (sweeper_start(sweeper, folder, private_folder_remove) == 0)
            return folder;
        free(folder);
    }
    error_invalid(error, "--standalone found no writable temporary folder outside the folders to be mounted; mount "
                         "narrower ones, or point TMPDIR at a short path outside them");
    return NULL;
}

static void copy_field(struct json_object *to, struct json_object *from, const char *name)
{
    if (get_field(from, name))
        put_field(to, name, json_object_get(get_field(from, name)));
}

static void grant_folder(struct json_object *grant, struct json_object *folder)
{
    bool writes = has_text(folder, "mode", "rw");

    append_string(ensure_array(grant, writes ? "write" : "read"), get_string(folder, "path"));
    if (writes)
        put_bool(grant, "write_root_owned", true);
}

static struct json_object *grant_for_scope(struct json_object *scope)
{
    struct json_object *grant = must(json_object_new_object());
    struct json_object *readable = put_array(grant, "read");
    struct json_object *workspace = get_field(scope, "workspace");
    struct json_object *mounts = get_field(scope, "mounts");
    struct json_object *network = get_field(scope, "network");
    struct json_object *ports = put_object(grant, "ports");

    copy_field(grant, scope, "limits");
    if (workspace)
        grant_folder(grant, workspace);
    for (size_t i = 0; i < list_length(mounts); i++)
        grant_folder(grant, json_object_array_get_idx(mounts, i));
    if (get_string(scope, "root"))
        append_string(readable, get_string(scope, "root"));
    if (get_field(scope, "disk_bytes")) /* a batch has many at once */
        put_integer(grant, "storage_bytes", STORAGE_MAX_BYTES);
    secrets_grant(scope, grant);
    copy_field(grant, network, "hosts");
    copy_field(ports, network, "connect");
    copy_field(ports, network, "bind");
    if (has_text(scope, "syscalls", "debug"))
        append_string(put_array(grant, "syscalls"), "debug");
    return grant;
}

static int create_file(int folder, const char *name, const char *text)
{
    auto_fd int fd = openat(folder, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    return fd < 0 ? -1 : write_all(fd, text, strlen(text));
}

static int write_configuration(const char *path, const struct public_key *key, struct json_object *scope,
                               struct json_object *more_grant)
{
    auto_json struct json_object *grant = grant_for_scope(scope);
    char pem[KEY_PEM_BYTES];

    if (more_grant) {
        json_object_object_foreach(more_grant, name, value) {
            put_field(grant, name, json_object_get(value));
        }
    }
    public_key_to_pem(key, pem);
    auto_fd int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0 || mkdirat(folder, "state", 0700) < 0 || mkdirat(folder, "config", 0700) < 0 ||
        mkdirat(folder, "config/keys", 0700) < 0 ||
        create_file(folder, "config/sallyportd.json", "{\"audience\": \"standalone\", \"warm_sandboxes\": 0}") < 0 ||
        create_file(folder, "config/keys/standalone.pub", pem) < 0 || secrets_write(scope, folder) < 0)
        return -1;
    return create_file(folder, "config/keys/standalone.json", json_text(grant, NULL));
}

char *private_folder_create(const struct public_key *key, struct json_object *scope, struct json_object *more_grant,
                            struct sweeper *sweeper, struct error *error)
{
    char *folder = make_folder(scope, more_grant || get_field(scope, "disk_bytes"), sweeper, error);

    if (folder && write_configuration(folder, key, scope, more_grant) < 0) {
        error_invalid(error, "cannot configure the private daemon in %s: %s", folder, strerror(errno));
        private_folder_remove(folder);
        free(folder);
        return NULL;
    }
    return folder;
}

static int remove_entry(const char *path, UNUSED const struct stat *info, UNUSED int type, UNUSED struct FTW *walk)
{
    (void)remove(path);
    return 0;
}

void private_folder_remove(const char *folder)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
