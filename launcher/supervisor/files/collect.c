#include "launcher/supervisor/files/collect.h"

#include "launcher/supervisor/files/changes.h"
#include "launcher/supervisor/files/patterns.h"

/* What was asked for by name comes first, in case the limits do not stretch to an overlay's contents too. */
void files_send(const struct sandbox *sandbox, const struct release *release)
{
    struct sender sender = {
        .bytes_left = sandbox->limits.of[LIMIT_COLLECT_BYTES],
        .files_left = sandbox->limits.of[LIMIT_COLLECT_FILES],
        .changes_left = ENTRY_MAX_CHANGES,
        .name_bytes_left = ENTRY_NAMES_MAX_BYTES,
        .done = { .type = MESSAGE_DONE, .changes_complete = true },
    };

    if (release->pattern_count > 0)
        collect_patterns(&sender, release);
    if (sandbox_has_changes(sandbox))
        collect_changes(&sender, sandbox);
    send_done(&sender);
}
