#include "launcher/workload/task.h"

#include "launcher/tools/tools.h"
#include "launcher/workload/stdin_file.h"
#include "launcher/workload/task_pipe.h"
#include "launcher/workload/terminal.h"
#include "launcher/workload/word.h"
#include "proto/messages/variables.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

/* The cwd, the arguments, the variables and any file for stdin, in one NULL-ended list that is never freed. */
static char **read_strings(struct task_header *header)
{
    if (task_pipe_read(header, sizeof *header) < 0)
        return NULL;
    errno = EBADMSG;
    if (header->arg_count == 0 || header->arg_count > TASK_MAX_ARGS || header->variable_count > TASK_MAX_VARIABLES ||
        header->string_bytes > 2 * TASK_STRINGS_MAX_BYTES)
        return NULL;

    size_t count = 1 + (size_t)header->arg_count + header->variable_count + (header->has_stdin_file != 0);
    char **strings = calloc(1, (count + 1) * sizeof *strings + header->string_bytes + count);
    if (!strings)
        return NULL;
    /* The spare zeros at the end close every string, however few were sent. */
    char *text = (char *)(strings + count + 1);
    if (task_pipe_read(text, header->string_bytes) < 0) {
        free(strings);
        return NULL;
    }
    for (size_t i = 0; i < count; i++, text += strlen(text) + 1)
        strings[i] = text;
    return strings;
}

/* What goes through the hatch lands beneath any mount in the workspace, such as that of a hidden folder. */
static int save_sealed(const struct sandbox *sandbox, const char *name, const struct task_file_header *file)
{
    auto_fd int work = open(spec_work_dir(&sandbox->plan.spec), O_PATH | O_DIRECTORY | O_CLOEXEC);
    auto_free char *cut_up = strdup(name);
    struct stat saved, seen;

    if (work < 0 || !cut_up || task_pipe_save(cut_up, file->size, file->executable) < 0 || lstat(name, &saved) < 0)
        return -1;
    bool is_seen = fstatat(work, name, &seen, AT_SYMLINK_NOFOLLOW) == 0 && seen.st_dev == saved.st_dev &&
                   seen.st_ino == saved.st_ino;
    errno = EROFS;
    return is_seen ? 0 : -1;
}

static int write_files(const struct sandbox *sandbox, uint32_t count)
{
    uint64_t max_bytes = sandbox->limits.of[LIMIT_FILE_BYTES];

    for (uint32_t i = 0; i < count; i++) {
        struct task_file_header file;
        char name[PATH_MAX];

        if (task_pipe_read(&file, sizeof file) < 0)
            return -1;
        errno = file.size > max_bytes ? EFBIG : ENAMETOOLONG;
        if (file.size > max_bytes || file.name_bytes >= sizeof name || task_pipe_read(name, file.name_bytes) < 0)
            return -1;
        name[file.name_bytes] = '\0';
        if ((sandbox->plan.spec.work_is_sealed ? save_sealed(sandbox, name, &file)
                                               : task_pipe_save(name, file.size, file.executable)) < 0)
            return -1;
    }
    return 0;
}

/* The hatch is closed again before the program starts. */
static int write_sealed(const struct sandbox *sandbox, uint32_t count)
{
    struct passed_fds passed = { 0 };
    uint32_t type;

    if (channel_receive(sandbox->inner, &type, sizeof type, &passed, 0) != sizeof type || passed.count != 1 ||
        fchdir(passed.fds[0]) < 0 || write_files(sandbox, count) < 0)
        return -1;
    passed_fds_close(&passed);
    task_pipe_leave_folder();
    return chdir(spec_work_dir(&sandbox->plan.spec));
}

/* Returns the step that failed, or EXEC_STEP_EXEC. */
static enum exec_step prepare_files(const struct sandbox *sandbox, uint32_t count, const char *stdin_path)
{
    struct files_written written = { MESSAGE_FILES_WRITTEN };
    struct moment began = moment_now();
    enum exec_step step = EXEC_STEP_EXEC;

    if ((sandbox->plan.spec.work_is_sealed ? write_sealed(sandbox, count) : write_files(sandbox, count)) < 0)
        step = EXEC_STEP_FILES;
    else if (stdin_path && stdin_file_open(stdin_path, began, &written.stdin_file) < 0)
        step = EXEC_STEP_STDIN;
    int cause = errno;
    uint32_t answer;

    written.cpu_us = moment_now().cpu_us - began.cpu_us;
    if (channel_send(sandbox->inner, &written, sizeof written, NULL) < 0 ||
        channel_receive(sandbox->inner, &answer, sizeof answer, NULL, 0) != sizeof answer ||
        answer != MESSAGE_FILES_WRITTEN)
        return EXEC_STEP_FILES;
    errno = cause;
    return step;
}

static int set_variables(char *const *variables)
{
    for (size_t i = 0; variables[i]; i++)
        if (putenv(variables[i]) != 0)
            return -1;
    return 0;
}

/* Programs that are started with no login ask these who they are. */
static int set_user(const struct sandbox *sandbox)
{
    const char *user = sandbox->plan.spec.user;

    if (*user && (setenv("USER", user, 1) < 0 || setenv("LOGNAME", user, 1) < 0))
        return -1;
    return strcmp(sandbox->layout.home, HOME_DIR) == 0 ? 0 : setenv("HOME", sandbox->layout.home, 1);
}

/* Java has no variable for its authorities alone. What the task gives comes later, and so counts. */
static int add_java_trust(void)
{
    auto_free char *options = NULL;
    const char *given = getenv("JAVA_TOOL_OPTIONS");

    if (asprintf(&options, "-Djavax.net.ssl.trustStore=" TRUST_STORE "%s%s", given ? " " : "", given ?: "") < 0)
        abort();
    return setenv("JAVA_TOOL_OPTIONS", options, 1);
}

static int set_environment(const struct sandbox *sandbox, char *const *of_task)
{
    const struct sandbox_spec *spec = &sandbox->plan.spec;

    if (set_variables(base_variables) < 0 || set_user(sandbox) < 0 ||
        (spec->network == NETWORK_PROXY && set_variables(proxy_variables) < 0) ||
        (spec->has_secrets && set_variables(trust_variables) < 0) ||
        (spec_hides_paths(spec) && set_variables(git_variables) < 0) || set_variables(of_task) < 0)
        return -1;
    return spec->has_secrets ? add_java_trust() : 0;
}

/* execvp would hand a file that it cannot run to a shell. */
static void exec_from_path(char *const *args)
{
    const char *search = getenv("PATH");
    int cause = ENOENT;

    if (strchr(args[0], '/') || !search) {
        execv(args[0], args);
        return;
    }
    for (;; search++) {
        char path[PATH_MAX];
        int length = (int)strcspn(search, ":");
        if (snprintf(path, sizeof path, "%.*s%s%s", length, search, length ? "/" : "", args[0]) < (int)sizeof path) {
            execv(path, args);
            if (errno == EACCES)
                cause = EACCES;
            else if (errno != ENOENT && errno != ENOTDIR)
                return;
        }
        search += length;
        if (!*search)
            break;
    }
    errno = cause;
}

enum exec_step task_run(const struct sandbox *sandbox)
{
    struct task_header header;
    auto_free char **strings = read_strings(&header);

    if (!strings || !strings[1])
        return EXEC_STEP_TASK;
    const char *cwd = strings[0];
    char **args = strings + 1;
    const char *stdin_path = args[header.arg_count + header.variable_count];

    args[header.arg_count + header.variable_count] = NULL;
    if (set_environment(sandbox, args + header.arg_count) < 0)
        return EXEC_STEP_TASK;
    args[header.arg_count] = NULL;
    enum exec_step step =
        header.file_count > 0 || stdin_path ? prepare_files(sandbox, header.file_count, stdin_path) : EXEC_STEP_EXEC;
    if (step != EXEC_STEP_EXEC)
        return step;
    if (cwd && *cwd && chdir(cwd) < 0)
        return EXEC_STEP_CWD;
    if (header.terminal.rows > 0 && terminal_start(header.terminal) < 0)
        return EXEC_STEP_TERMINAL;
    (header.builtin ? tools_run : exec_from_path)(args);
    return EXEC_STEP_EXEC;
}
