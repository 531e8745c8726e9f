#include "client/cli/flags/request_flags.h"

#include "client/cli/base/fields.h"
#include "client/cli/flags/secret_flag.h"
#include "client/cli/print/spelling.h"
#include "proto/base/locations.h"
#include "proto/base/text.h"
#include "proto/base/utf8.h"
#include "proto/wire/scope_field.h"

#include <sys/stat.h>

#define FILE_MAX_BYTES (17 * MIB) /* base64 twice over, and it nearly fills a message */
#define ONE_SYSTEM "a sandbox starts from --image or from --root, not from both"

struct json_object *request_new(void)
{
    struct json_object *request = must(json_object_new_object());

    put_object(request, "scope");
    put_object(request, "task");
    return request;
}

/* Either of these two fields of a scope replaces the other. */
static bool is_displaced(struct json_object *object, const char *name)
{
    return (strcmp(name, "image") == 0 && get_field(object, "root")) ||
           (strcmp(name, "root") == 0 && get_field(object, "image"));
}

/* Whatever is of the wrong type stays as it is, for the check before signing to name. */
static void add_missing(struct json_object *object, struct json_object *defaults, bool is_scope)
{
    if (!json_object_is_type(object, json_type_object) || field_count(defaults) == 0)
        return;
    json_object_object_foreach(defaults, name, value)
        if (!json_object_object_get_ex(object, name, NULL) && !(is_scope && is_displaced(object, name)))
            put_field(object, name, json_object_get(value));
}

void request_add_defaults(struct json_object *request, struct json_object *defaults)
{
    static const char *const merged[][2] = { { "scope", "limits" }, { "task", "env" }, { "task", "files" } };

    for (size_t i = 0; i < COUNT(merged); i++) {
        struct json_object *part = ensure_object(request, merged[i][0]), *given = get_field(defaults, merged[i][0]);
        add_missing(get_field(part, merged[i][1]), get_field(given, merged[i][1]), false);
        add_missing(part, given, strcmp(merged[i][0], "scope") == 0);
    }
}

static int check_utf8(const char *text, struct error *error)
{
    for (size_t left = strlen(text); left > 0;) {
        size_t length = utf8_character_bytes((const uint8_t *)text, left);
        if (length == 0)
            return error_invalid(error, "byte 0x%02x is not UTF-8, and a request carries nothing else", (uint8_t)*text);
        text += length;
        left -= length;
    }
    return 0;
}

int request_set_argv(struct json_object *request, char *const *argv, struct error *error)
{
    struct json_object *list = put_array(get_field(request, "task"), "argv");

    for (size_t i = 0; argv[i]; i++) {
        if (check_utf8(argv[i], error) < 0)
            return error_prefix(error, "argument %zu", i);
        append_string(list, argv[i]);
    }
    return 0;
}

static int count_parse(const char *text, uint64_t *count, struct error *error)
{
    if (!*text || text[strspn(text, "0123456789")] != '\0')
        return error_invalid(error, "'%s' is not a whole number", text);
    *count = strtoull(text, NULL, 10); /* saturates, which every caller's range refuses */
    return 0;
}

static int set_limit(void *request, const struct flag *flag, const char *value, struct error *error)
{
    const struct limit_spec *spec = &limit_specs[flag->slot];
    uint64_t amount = 0;

    if ((spec->unit == UNIT_MS && duration_parse(value, 1000, &amount, error) < 0) ||
        (spec->unit == UNIT_BYTES && size_parse(value, &amount, error) < 0) ||
        (spec->unit == UNIT_COUNT && count_parse(value, &amount, error) < 0))
        return -1;
    if (amount < spec->min || amount > spec->max)
        return error_invalid(error, "%s is out of range: give %s to %s", value, spell(spec->unit, spec->min).text,
                             spell(spec->unit, spec->max).text);
    put_integer(ensure_object(get_field(request, "scope"), "limits"), spec->name, (int64_t)amount);
    return 0;
}

const struct flag limit_flags[] = {
    { "--timeout", "TIME", "wall-clock limit, such as 2.5s or 500ms (default 30s)", set_limit, LIMIT_WALL_MS },
    { "--cpu-time", "TIME", "CPU time of all processes (default: timeout x cores)", set_limit, LIMIT_CPU_MS },
    { "--memory", "SIZE", "memory of all processes and scratch files (default 512M)", set_limit, LIMIT_MEMORY_BYTES },
    { "--processes", "N", "processes and threads (default 256)", set_limit, LIMIT_PROCESSES },
    { "--output-limit", "SIZE", "stdout plus stderr (default 8M)", set_limit, LIMIT_OUTPUT_BYTES },
    { "--file-size", "SIZE", "the largest file that may be written (default 256M)", set_limit, LIMIT_FILE_BYTES },
    { "--scratch", "SIZE", "room in /work, /tmp and the home folder (default 256M)", set_limit, LIMIT_SCRATCH_BYTES },
    { "--open-files", "N", "descriptors in each process (default 1024)", set_limit, LIMIT_OPEN_FILES },
    { "--stack", "SIZE", "stack of each process (default 8M)", set_limit, LIMIT_STACK_BYTES },
    { "--address-space", "SIZE", "address space of each process (default: none)", set_limit,
      LIMIT_ADDRESS_SPACE_BYTES },
    { "--collect-limit", "SIZE", "bytes of files handed back (default 12M)", set_limit, LIMIT_COLLECT_BYTES },
    { "--collect-files", "N", "number of files handed back (default 1000)", set_limit, LIMIT_COLLECT_FILES },
    { 0 },
};

const char *limit_flag_name(const char *limit)
{
    for (const struct flag *flag = limit_flags; flag->name; flag++)
        if (strcmp(limit_specs[flag->slot].name, limit) == 0)
            return flag->name;
    return NULL;
}

/* Grants are compared with real paths, and the launcher follows no link. */
static int put_folder(struct json_object *object, const char *name, const char *written, const char *if_file,
                      struct error *error)
{
    auto_free char *real = realpath(written, NULL);
    struct stat info;

    if (!real || stat(real, &info) < 0)
        return error_invalid(error, "'%s': %s", written, strerror(errno));
    if (!S_ISDIR(info.st_mode))
        return error_invalid(error, "'%s' is not a folder; %s", written, if_file);
    put_string(object, name, real);
    return check_utf8(real, error);
}

/* Cuts ":WORD" off the end of `text` if it is there. */
static bool cut_suffix(char *text, const char *word)
{
    char *colon = strrchr(text, ':');

    if (!colon || strcmp(colon + 1, word) != 0)
        return false;
    *colon = '\0';
    return true;
}

static int set_workspace(void *request, UNUSED const struct flag *flag, const char *value, struct error *error)
{
    static const char *const modes[] = { "ro", "rw", "overlay" };
    struct json_object *scope = get_field(request, "scope");
    auto_free char *folder = must(strdup(value));
    const char *mode = NULL;

    if (get_field(scope, "workspace"))
        return error_invalid(error, "a run has one workspace; --mount adds more folders");
    for (size_t i = 0; i < COUNT(modes) && !mode; i++)
        mode = cut_suffix(folder, modes[i]) ? modes[i] : NULL;
    if (!mode && strchr(folder, ':') && access(folder, F_OK) < 0)
        return error_invalid(error, "'%s' is no folder, and '%s' no mode: the modes are ro, rw and overlay", folder,
                             strrchr(folder, ':') + 1);
    struct json_object *workspace = put_object(scope, "workspace");
    put_string(workspace, "mode", mode ? mode : "rw");
    return put_folder(workspace, "path", folder, "--mount shows a single file, and --file copies one in", error);
}

static int set_workspace_at(void *request, UNUSED const struct flag *flag, const char *value, struct error *error)
{
    auto_free char *path = *value == '/' ? must(strdup(value)) : realpath(value, NULL);

    if (!path)
        return error_invalid(error, "'%s' is neither an absolute path nor a folder of yours", value);
    put_string(get_field(request, "scope"), "workspace_at", path);
    return check_utf8(path, error);
}

/* Programs look for a file under the name that the user knows it by, even if that is a link. */
static char *own_name(const char *written)
{
    const char *slash = strrchr(written, '/');
    auto_free char *folder = must(slash ? strndup(written, (size_t)(slash + 1 - written)) : strdup("."));
    auto_free char *real = realpath(folder, NULL);

    return real ? path_join(real, slash ? slash + 1 : written) : must(strdup(written));
}

static int add_mount(void *request, UNUSED const struct flag *flag, const char *value, struct error *error)
{
    struct json_object *mount = append_object(ensure_array(get_field(request, "scope"), "mounts"));
    auto_free char *source = must(strdup(value));
    bool writable = !cut_suffix(source, "ro") && cut_suffix(source, "rw");
    struct stat info;

    char *target = access(source, F_OK) == 0 ? NULL : strrchr(source, ':');
    if (target) {
        *target++ = '\0';
        if (*target != '/')
            return error_invalid(error, "'%s' is neither an absolute target nor a mode: the modes are ro and rw",
                                 target);
    }
    auto_free char *real = realpath(source, NULL);
    if (!real || stat(real, &info) < 0)
        return error_invalid(error, "'%s': %s", source, strerror(errno));
    if (!S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode))
        return error_invalid(error, "'%s' is neither a folder nor a regular file", source);
    auto_free char *shown = target || S_ISDIR(info.st_mode) ? must(strdup(target ? target : real)) : own_name(source);
    put_string(mount, "path", real);
    put_string(mount, "target", shown);
    if (writable)
        put_string(mount, "mode", "rw");
    return check_utf8(real, error) < 0 ? -1 : check_utf8(shown, error);
}

static int set_root(void *request, UNUSED const struct flag *flag, const char *value, struct error *error)
{
    if (get_field(get_field(request, "scope"), "image"))
        return error_invalid(error, ONE_SYSTEM);
    return put_folder(get_field(request, "scope"), "root", value,
                      "store an archive with `sallyport image import FILE NAME`, and give --image NAME", error);
}

int put_image_name(struct json_object *object, const char *field, const char *name, struct error *error)
{
    const char *unused;

    put_string(object, field, name);
    if (field_image(object, "", field, &unused, error) >= 0)
        return 0;
    return error_invalid(
        error, "'%.80s' cannot name an image: give 1 to %d letters, digits and any of ._-:/@+, with no dash in front",
        name, IMAGE_NAME_MAX_BYTES);
}

static int set_image(void *request, UNUSED const struct flag *flag, const char *value, struct error *error)
{
    if (get_field(get_field(request, "scope"), "root"))
        return error_invalid(error, ONE_SYSTEM);
    return put_image_name(get_field(request, "scope"), "image", value, error);
}

static int set_user(void *request, UNUSED const struct flag *flag, const char *value, struct error *error)
{
    if (!user_name_is_valid(value))
        return error_invalid(error, "'%.80s' is not a user's name: give one such as root or node, not a uid or a group",
                             value);
    put_string(get_field(request, "scope"), "user", value);
    return 0;
}

static int set_disk(void *request, UNUSED const struct flag *flag, const char *value, struct error *error)
{
    uint64_t bytes = 0;

    if (size_parse(value, &bytes, error) < 0)
        return -1;
    if (bytes < DISK_MIN_BYTES || bytes > STORAGE_MAX_BYTES)
        return error_invalid(error, "%s is out of range: give %s to %s", value, spell(UNIT_BYTES, DISK_MIN_BYTES).text,
                             spell(UNIT_BYTES, STORAGE_MAX_BYTES).text);
    put_integer(get_field(request, "scope"), "disk_bytes", (int64_t)bytes);
    return 0;
}

/* NULL after an error. */
static struct json_object *network_list(void *request, const char *mode, const char *name, struct error *error)
{
    struct json_object *network = ensure_object(get_field(request, "scope"), "network");

    if (get_field(network, "mode") && !has_text(network, "mode", mode)) {
        error_invalid(error, "a run has one network mode: use --allow, or --connect-port and --bind-port");
        return NULL;
    }
    put_string(network, "mode", mode);
    return ensure_array(network, name);
}

static int add_host(void *request, UNUSED const struct flag *flag, const char *value, struct error *error)
{
    struct json_object *hosts = network_list(request, "proxy", "hosts", error);

    if (!hosts)
        return -1;
    append_string(hosts, value);
    return check_utf8(value, error);
}

enum { PORT_CONNECT, PORT_BIND };

static int add_port(void *request, const struct flag *flag, const char *value, struct error *error)
{
    struct json_object *ports = network_list(request, "ports", flag->slot == PORT_BIND ? "bind" : "connect", error);
    uint64_t port = 0;

    if (!ports || count_parse(value, &port, error) < 0)
        return -1;
    if (port < 1 || port > UINT16_MAX)
        return error_invalid(error, "%s is out of range: give 1 to 65535", value);
    json_object_array_add(ports, must(json_object_new_int((int)port)));
    return 0;
}

static int set_syscalls(void *request, UNUSED const struct flag *flag, const char *value, struct error *error)
{
    if (strcmp(value, "debug") != 0 && strcmp(value, "default") != 0)
        return error_invalid(error, "'%s' is neither default nor debug", value);
    put_string(get_field(request, "scope"), "syscalls", value);
    return 0;
}

static int add_secret_and_hosts(void *request, const struct flag *flag, const char *value, struct error *error)
{
    auto_free char *copy = must(strdup(value));
    char *rest = copy;

    if (add_secret(request, flag, value, error) < 0)
        return -1;
    strsep(&rest, "@");
    for (const char *host; (host = strsep(&rest, ","));)
        if (add_host(request, flag, host, error) < 0)
            return -1;
    return 0;
}

static int add_path_rule(void *request, const struct flag *flag, const char *value, struct error *error)
{
    append_string(ensure_array(get_field(request, "scope"), flag->name + strlen("--")), value);
    return check_utf8(value, error);
}

static int set_in_scope(void *request, const struct flag *flag, UNUSED const char *value, UNUSED struct error *error)
{
    put_bool(get_field(request, "scope"), flag->name + strlen("--"), true);
    return 0;
}

const struct flag scope_flags[] = {
    { "--workspace", "DIR[:MODE]", "mount DIR at /work; MODE is rw (the default), ro or overlay", set_workspace },
    { "--workspace-at", "PATH", "put the workspace there, not at /work; '.' is this folder's path", set_workspace_at },
    { "--mount", "SOURCE[:TARGET][:rw]", "mount a folder or file, read-only without :rw; repeatable", add_mount },
    { "--hide", "PATH", "make this path or pattern of the workspace unreadable; repeatable", add_path_rule },
    { "--protect", "PATH", "make this path or pattern of the workspace read-only; repeatable", add_path_rule },
    { "--guard", NULL, "hide .env*, and protect git's hooks and config, and editors' and agents' settings",
      set_in_scope },
    { "--image", "NAME", "start from this image, with its ENV, WORKDIR and USER", set_image },
    { "--user", "NAME", "be this user; root has no capability, and can write all of an image", set_user },
    { "--disk", "SIZE", "keep what is written on a disk of this size, not in memory", set_disk },
    { "--root", "DIR", "use this folder, read-only, as the system tree", set_root },
    { "--allow", "HOST:PORT", "reach this host, or with * any public one; repeatable", add_host },
    { "--secret", "NAME[@HOST:PORT]", "$NAME holds a stand-in for the secret; the host is for --standalone; repeatable",
      add_secret_and_hosts },
    { "--connect-port", "N", "share the host's network and connect to this TCP port; repeatable", add_port,
      PORT_CONNECT },
    { "--bind-port", "N", "share the host's network and listen on this TCP port; repeatable", add_port, PORT_BIND },
    { "--syscalls", "debug", "allow what gdb, strace and LeakSanitizer need", set_syscalls },
    { 0 },
};

static int accept_no_cgroup(void *request, UNUSED const struct flag *flag, UNUSED const char *value,
                            UNUSED struct error *error)
{
    put_string(get_field(request, "scope"), "cgroup", "optional");
    return 0;
}

const struct flag cgroup_flags[] = {
    { "--no-cgroup", NULL, "accept a sandbox with no cgroup: memory is then limited per process", accept_no_cgroup },
    { 0 },
};

static int add_variable(void *request, UNUSED const struct flag *flag, const char *value, struct error *error)
{
    const char *equals = strchr(value, '=');

    if (!equals || equals == value)
        return error_invalid(error, "'%s' is not NAME=VALUE", value);
    auto_free char *name = must(strndup(value, (size_t)(equals - value)));
    put_string(ensure_object(get_field(request, "task"), "env"), name, equals + 1);
    return check_utf8(value, error);
}

static int set_cwd(void *request, UNUSED const struct flag *flag, const char *value, struct error *error)
{
    put_string(get_field(request, "task"), "cwd", value);
    return check_utf8(value, error);
}

static int add_file(void *request, UNUSED const struct flag *flag, const char *value, struct error *error)
{
    struct json_object *files = ensure_object(get_field(request, "task"), "files");
    const char *equals = strchr(value, '=');
    const char *source = equals ? equals + 1 : value;
    auto_free char *name = must(equals ? strndup(value, (size_t)(equals - value)) : strdup(basename(value)));
    struct bytes content = { 0 };
    struct stat info;

    if (get_field(files, name))
        return error_invalid(error, "'%s' is given twice", name);
    if (check_utf8(name, error) < 0 || file_read(source, FILE_MAX_BYTES, &content, error) < 0)
        return -1;
    struct json_object *file = put_object(files, name);
    put_bytes(file, "data", content.data, content.size);
    put_bool(file, "executable", stat(source, &info) == 0 && S_ISREG(info.st_mode) && (info.st_mode & 0111));
    free(content.data);
    return 0;
}

static int add_pattern(void *request, UNUSED const struct flag *flag, const char *value, struct error *error)
{
    while (strncmp(value, "./", 2) == 0 && value[2])
        value += 2;
    append_string(ensure_array(get_field(request, "task"), "collect"), value);
    return check_utf8(value, error);
}

const struct flag start_flags[] = {
    { "--env", "NAME=VALUE", "set a variable (none of yours is passed on); repeatable", add_variable },
    { "--cwd", "DIR", "start in this folder of the sandbox (default /work)", set_cwd },
    { 0 },
};

const struct flag task_flags[] = {
    { "--file", "[NAME=]HOSTFILE", "copy a file to /work/NAME; repeatable", add_file },
    { "--collect", "GLOB", "hand back the files in /work that match; repeatable", add_pattern },
    { 0 },
};
