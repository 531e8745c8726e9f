/* The proxy's own controls, in the order of their use. Each is applied and read back; a failure ends the process. */
#pragma once

#include "proto/messages/proxy.h"

void confine_identity(const struct proxy_plan *plan);
void confine_resources(bool with_tls);
void confine_files_and_ports(const struct proxy_plan *plan);
void confine_syscalls(bool with_tls);

/* Unless it `holds`, reports the step to the daemon, with errno, and exits. `confirm` is for a measurement. */
void require(bool holds, const char *step);
void confirm(bool holds, const char *finding);

void measured_number(const char *key, uint64_t value);
void measured_flag(const char *key, bool value);
void measured_text(const char *key, const char *value);

/* Sends what was measured. */
void report_ready(void);
