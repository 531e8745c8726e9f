/* The program is copied from the monitor's sealed copy, since a workspace may hold the file that was installed. */
#include "launcher/mounts/mount.h"
#include "launcher/mounts/system.h"

#include <fcntl.h>
#include <sys/sendfile.h>

static int copy_program(int program)
{
    auto_fd int copy = open(&JOB_PROGRAM[1], O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0555);
    off_t offset = 0;
    ssize_t copied = -1;

    while (copy >= 0 && (copied = sendfile(copy, program, &offset, 16 * MIB)) > 0)
        continue;
    return copied < 0 ? -1 : 0;
}

int system_for_job(struct sandbox *sandbox)
{
    auto_fd int program = fd_release(&sandbox->given.system_tree);

    if (copy_program(program) < 0)
        return fail(sandbox, REMEDY_HOST, "copying " JOB_PROGRAM);
    if (layout_bind(sandbox, &JOB_PROGRAM[1], JOB_PROGRAM, MOUNT_HOST | MOUNT_FILE) < 0)
        return -1;
    return sandbox->space.lower < 0 ? 0 : layout_attach(sandbox, sandbox->space.lower, JOB_IMAGE, MOUNT_LAYERS);
}
