/* Refusals that name a control. */
#include "daemon/sandbox/box.h"

#include <stdarg.h>
#include <stdio.h>

int error_control(struct error *error, enum control_id control, const char *format, ...)
{
    char finding[256];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(finding, sizeof finding, format, arguments);
    va_end(arguments);
    error_set(error, REASON_ENFORCEMENT_UNAVAILABLE,
              "%s: %s; run 'sallyport doctor', and check that the launcher is the daemon's own", control_names[control],
              finding);
    error->control = control_names[control];
    return -1;
}

void error_from_failure(struct error *error, const struct failure *failure)
{
    static const enum reason reasons[] = {
        [FAILURE_ENFORCEMENT] = REASON_ENFORCEMENT_UNAVAILABLE,
        [FAILURE_DENIED] = REASON_SCOPE_DENIED,
        [FAILURE_INVALID] = REASON_INVALID_REQUEST,
        [FAILURE_LAUNCHER] = REASON_ENFORCEMENT_UNAVAILABLE,
    };
    bool enforcement = failure->kind == FAILURE_ENFORCEMENT;

    error_set(error, reasons[failure->kind], "%s: %s%s%s; %s", enforcement ? control_names[failure->control] : "scope",
              failure->step, failure->errnum ? ": " : "", failure->errnum ? strerror(failure->errnum) : "",
              failure->remedy);
    error->control = enforcement ? control_names[failure->control] : NULL;
}
