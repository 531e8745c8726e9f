#include "daemon/monitor/sandbox/authorize.h"

#include "daemon/config/ceilings.h"
#include "daemon/config/cores.h"
#include "daemon/config/grant.h"

/* The launcher follows no symlink to `granted` and resolves the rest beneath it, so the text is all there is to check.
 */
static bool lies_in(const struct folder *folder, const struct granted_folder *granted, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (path_below(folder->granted, granted[i].real))
            return true;
    return false;
}

static bool allows_folders(const struct grant *grant, const struct sandbox_spec *spec)
{
    for (const struct folder *folder = spec->folders; folder < spec->folders + spec->folder_count; folder++)
        if (!lies_in(folder, grant->write, grant->write_count) &&
            (folder->use == FOLDER_WRITE || !lies_in(folder, grant->read, grant->read_count)))
            return false;
    return (grant->write_root_owned || !spec->write_root_owned) && grant_is_imposed_on(grant, spec);
}

static bool allows_ports(const struct port_list *granted, const struct port_list *asked)
{
    for (uint32_t i = 0; i < asked->count; i++)
        if (!port_list_has(granted, asked->ports[i]))
            return false;
    return true;
}

static bool allows_host(const struct grant *grant, const struct destination *asked)
{
    for (size_t i = 0; i < grant->host_count; i++)
        if (rule_covers(&grant->hosts[i], asked))
            return true;
    return false;
}

static bool allows_network(const struct grant *grant, const struct sandbox_spec *spec,
                           const struct hosts_request *hosts)
{
    for (uint32_t i = 0; hosts && i < hosts->count; i++)
        if (!allows_host(grant, &hosts->rules[i]))
            return false;
    for (uint32_t i = 0; hosts && i < hosts->secret_count; i++)
        if (!grant_find_secret(grant, hosts->secrets[i].name))
            return false;
    return allows_ports(&grant->connect, &spec->connect) && allows_ports(&grant->bind, &spec->bind) &&
           (spec->network != NETWORK_PROXY || grant->host_count > 0) &&
           (spec->network != NETWORK_PORTS || grant->connect.count + grant->bind.count > 0);
}

static bool allows_limits(const struct grant *grant, enum sandbox_kind kind, const struct sandbox_spec *spec,
                          const struct limits *limits)
{
    const struct limits ceilings = spec->stored.is_job ? grant_job_ceilings(grant) : grant_ceilings(grant, kind);

    for (int i = 0; i < LIMIT_COUNT; i++)
        if (limits->of[i] > ceilings.of[i])
            return false;
    return true;
}

/* That no two sandboxes have the same ones is the core's job. */
static bool allows_cpus(const struct grant *grant, const struct sandbox_spec *spec)
{
    cpu_set_t allowed;

    CPU_AND(&allowed, &spec->cpus, pinnable_cores());
    return CPU_EQUAL(&allowed, &spec->cpus) && (uint32_t)CPU_COUNT(&allowed) <= grant->max_cpus &&
           (spec->keeps_cpus || !cores_are_reserved());
}

static int refuse(struct error *error, const char *what)
{
    return error_set(error, REASON_REVOKED, "no grant in force allows the run's %s; ask the operator", what);
}

int authorize(const struct config *config, const char *key_id, enum sandbox_kind kind, const struct sandbox_spec *spec,
              const struct hosts_request *hosts, const struct limits *limits, struct error *error)
{
    const struct client_key *key = config_find_key(config, key_id);

    if (!key)
        return refuse(error, "key");
    if (grant_check_expiry(&key->grant, error) < 0)
        return -1;
    if (kind != KIND_RUN && key->grant.max_sessions == 0)
        return refuse(error, "session");
    if (!allows_folders(&key->grant, spec))
        return refuse(error, "folders");
    if (!allows_network(&key->grant, spec, hosts))
        return refuse(error, "network");
    if (spec->stored.disk_bytes > key->grant.storage_bytes)
        return refuse(error, "disk");
    if (!allows_cpus(&key->grant, spec))
        return refuse(error, "processors");
    if (spec->debug_syscalls && !key->grant.debug_syscalls)
        return refuse(error, "syscalls");
    return limits && !allows_limits(&key->grant, kind, spec, limits) ? refuse(error, "limits") : 0;
}
