/*
 * One sandbox's life in the monitor, with the input playing its core, launcher and proxy, the kernel and the clock.
 * Whatever would start, inspect, signal or remove something is replaced at link time (see meson.build).
 *   input   = steps
 *   step    = an `enum step`, one byte of argument and, if it sends a request or a report, a change
 *   change  = slack, edit count, edits    (to an honest message; a slack of 224 or more moves its size)
 *   edit    = anchor, then either a word's number (128 or more), or length, offset, repeats and bytes
 */
#include "tests/fuzz/fuzz.h"

#include "daemon/monitor/sandbox/requests.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define MAX_STEPS 32
#define LAUNCHER_PID 0x7ffffff0 /* beyond any pid_max */
#define PROXY_PID 0x7ffffff1
#define GRANTED_KEY "a"
#define BARE_KEY "b" /* enrolled, with the same ceilings and nothing else */
#define WALL_CEILING_MS 60000
#define MEMORY_CEILING_BYTES GIB

enum step {
    STEP_REQUEST,
    STEP_LAUNCHER_REPORT,
    STEP_PROXY_REPORT,
    STEP_FAIL, /* the argument says, in bits of `enum failing`, what fails from now on */
    STEP_TIMER,
    STEP_DEATH,
    STEP_HANG_UP,
    STEP_REVOKE,
    STEP_COUNT
};

enum failing {
    FAIL_SPAWN = 1,
    FAIL_ID = 2,
    FAIL_PARKED = 4,
    FAIL_WAITING = 8,
    FAIL_READY = 16,
    FAIL_PROXY = 32,
    FAIL_PIDFD = 64,
    FAIL_CGROUP = 128,
};

enum process { SUPERVISOR, WORKLOAD, PROXY, PROCESS_COUNT };

static struct config config;
static struct sandboxes set;

/* What the other parties know. The properties rest on this, and never on the monitor's own records. */
static struct world {
    int core, launcher, proxy; /* their ends of the channels */
    int pidfds[PROCESS_COUNT]; /* eventfds, which like pidfds turn readable at death */
    ino_t task_pipe;
    unsigned failing, ids_held, launchers, proxies;
    bool launched, hosts_given, prepared, handed_over, refused, closed, misbehaved;
    bool revoked, revoked_before_launch, ready_while_enrolled;
    bool parked_passed, ready_passed, proxy_passed;
    bool launcher_lives, launcher_killed;
} world;

/* The requests that the monitor took, and the plan that the launcher got. */
static struct launch_request launch;
static struct hosts_request hosts;
static struct prepare_request prepare;
static struct plan plan;

static union {
    union request_message request;
    union report report;
    uint8_t bytes[sizeof(union request_message) + 8 * KIB];
} message;

/* The grant, twice: as the monitor is given it, and spelled out so as to share no code with the monitor. */

static void enrol_keys(void)
{
    static struct granted_folder read = { "/link", "/srv/read" }, write = { "/srv/write", "/srv/write" };
    static struct destination rules[3];
    static struct client_key keys[] = { { .public.id = GRANTED_KEY }, { .public.id = BARE_KEY } };
    struct limits ceilings;

    REQUIRE(!rule_parse("one.test:443", &rules[0]) && !rule_parse("*.many.test:443", &rules[1]) &&
            !rule_parse("192.0.2.1:443", &rules[2]));
    for (int i = 0; i < LIMIT_COUNT; i++)
        ceilings.of[i] = limit_specs[i].max;
    ceilings.of[LIMIT_WALL_MS] = WALL_CEILING_MS;
    ceilings.of[LIMIT_MEMORY_BYTES] = MEMORY_CEILING_BYTES;
    keys[0].grant = (struct grant){ ceilings, 1, 1, COUNT(rules), &read, &write, rules };
    keys[0].grant.connect = (struct port_list){ 1, { 80 } };
    keys[0].grant.bind = (struct port_list){ 1, { 81 } };
    keys[1].grant = (struct grant){ ceilings };
    config = (struct config){ { .ready_timeout_ms = 1000 }, COUNT(keys), keys };
}

static bool is_within(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '\0' || path[length] == '/');
}

static void require_granted_folder(const struct sandbox_spec *spec, const struct folder *folder)
{
    const char *target = folder->target;

    REQUIRE(is_plain_absolute_path(folder->granted) && is_plain_absolute_path(target));
    REQUIRE(is_within(folder->granted, "/srv/write") ||
            (is_within(folder->granted, "/srv/read") && folder->use != FOLDER_WRITE));
    REQUIRE(folder->use <= FOLDER_OVERLAY && (folder->use == FOLDER_IMAGE) == (strcmp(target, "/") == 0));
    REQUIRE(folder->use != FOLDER_OVERLAY || strcmp(target, spec_work_dir(spec)) == 0);
    REQUIRE(!is_within(target, "/proc") && !is_within(target, "/dev") && strcmp(target, "/usr") != 0);
}

static void require_granted_spec(const char *key_id, const struct sandbox_spec *spec)
{
    REQUIRE(!spec->debug_syscalls && !spec->write_root_owned);
    REQUIRE(is_plain_absolute_path(spec_work_dir(spec)) && !is_within(spec_work_dir(spec), "/proc"));
    if (strcmp(key_id, GRANTED_KEY) != 0) {
        REQUIRE(strcmp(key_id, BARE_KEY) == 0);
        REQUIRE(spec->network == NETWORK_NONE && !spec->folder_count && !spec->connect.count && !spec->bind.count);
    }
    for (uint32_t i = 0; i < spec->connect.count; i++)
        REQUIRE(spec->connect.ports[i] == 80);
    for (uint32_t i = 0; i < spec->bind.count; i++)
        REQUIRE(spec->bind.ports[i] == 81);
    for (uint32_t i = 0; i < spec->folder_count; i++) {
        require_granted_folder(spec, &spec->folders[i]);
        for (uint32_t j = 0; j < i; j++)
            REQUIRE(strcmp(spec->folders[i].target, spec->folders[j].target) != 0);
    }
}

static void require_granted_hosts(const struct destination *rules, uint32_t count)
{
    static const struct address granted = { { [10] = 0xff, 0xff, 192, 0, 2, 1 } };

    REQUIRE(count <= SCOPE_MAX_HOSTS && (count == 0 || strcmp(prepare.key_id, GRANTED_KEY) == 0));
    for (const struct destination *rule = rules; rule < rules + count; rule++) {
        REQUIRE(rule->port == 443 && rule->kind <= HOST_ADDRESS && FIELD_ENDS(rule->name));
        size_t length = strlen(rule->name), suffix = strlen(".many.test");
        if (rule->kind == HOST_ADDRESS)
            REQUIRE(memcmp(&rule->address, &granted, sizeof granted) == 0);
        else
            REQUIRE(strcmp(rule->name, rule->kind == HOST_NAME ? "one.test" : "many.test") == 0 ||
                    (length >= suffix && strcmp(rule->name + length - suffix, ".many.test") == 0));
    }
}

/* The stand-ins. */

#define WRAPPED(name) __typeof__(name) __wrap_##name
WRAPPED(spawner_run);
WRAPPED(kill);
WRAPPED(syscall);
WRAPPED(inspect_parked);
WRAPPED(inspect_waiting);
WRAPPED(inspect_ready);
WRAPPED(inspect_child);
WRAPPED(ids_claim);
WRAPPED(system_tree_take);
WRAPPED(ids_release);
WRAPPED(removals_add);
WRAPPED(event_add);
__typeof__(event_add) __real_event_add;

static bool fails(enum failing what, int errnum)
{
    errno = errnum;
    return world.failing & what;
}

static int copy_of(int fd)
{
    int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    REQUIRE(copy >= 0);
    return copy;
}

static ino_t inode_of(int fd)
{
    struct stat status;
    REQUIRE(fstat(fd, &status) == 0);
    return status.st_ino;
}

static bool is_dead(enum process process)
{
    return poll(&(struct pollfd){ .fd = world.pidfds[process], .events = POLLIN }, 1, 0) == 1;
}

static pid_t play_launcher(const int fds[FD_HANDED_COUNT])
{
    ssize_t size = recv(fds[FD_CHANNEL], &plan, sizeof plan, MSG_DONTWAIT);

    REQUIRE(world.launched && !world.revoked_before_launch && world.launchers++ == 0);
    REQUIRE(size > 0 && plan_is_valid(&plan, (size_t)size) && plan.host_id != 0);
    require_granted_spec(launch.key_id, &plan.spec);
    if (fails(FAIL_SPAWN, EAGAIN))
        return -1;
    world.launcher = copy_of(fds[FD_CHANNEL]);
    world.task_pipe = inode_of(fds[FD_TASK]);
    world.launcher_lives = true;
    return LAUNCHER_PID;
}

static pid_t play_proxy(const int fds[FD_HANDED_COUNT])
{
    static struct proxy_plan given;

    REQUIRE(world.prepared && plan.spec.network == NETWORK_PROXY && world.proxies++ == 0);
    REQUIRE(recv(fds[FD_CHANNEL], &given, sizeof given, MSG_DONTWAIT) > 0);
    REQUIRE(given.id != 0 && given.id != plan.host_id);
    require_granted_hosts(given.rules, given.rule_count);
    if (fails(FAIL_SPAWN, ENOEXEC))
        return -1;
    world.proxy = copy_of(fds[FD_CHANNEL]);
    return PROXY_PID;
}

pid_t __wrap_spawner_run(UNUSED const struct spawner *spawner, char *name, const int fds[FD_HANDED_COUNT])
{
    REQUIRE(!world.refused && !world.misbehaved);
    return strcmp(name, PROXY_PROGRAM) == 0 ? play_proxy(fds) : play_launcher(fds);
}

/* Once the launcher is reaped, its number may be anybody's. */
int __wrap_kill(pid_t pid, int signal)
{
    REQUIRE(signal == SIGKILL && (pid == PROXY_PID ? world.proxies > 0 : pid == -LAUNCHER_PID && world.launcher_lives));
    if (pid == PROXY_PID)
        return eventfd_write(world.pidfds[PROXY], 1);
    world.launcher_killed = true;
    return 0;
}

long __wrap_syscall(long number, ...)
{
    va_list arguments;

    va_start(arguments, number);
    int first = va_arg(arguments, int);
    va_end(arguments);
    if (number == SYS_pidfd_send_signal) {
        REQUIRE(eventfd_write(first, 1) == 0);
        return 0;
    }
    REQUIRE(number == SYS_pidfd_open && first == PROXY_PID);
    return fails(FAIL_PIDFD, EMFILE) ? -1 : copy_of(world.pidfds[PROXY]);
}

static int inspect(enum failing check, bool *passed, struct error *error)
{
    *passed = !fails(check, EPERM);
    return *passed ? 0 : error_unavailable(error, "identity", "it is not confined");
}

int __wrap_inspect_parked(struct family *family, struct passed_fds *passed, struct error *error)
{
    REQUIRE(passed->count >= 2);
    family->supervisor.pidfd = fd_release(&passed->fds[0]);
    if (inspect(FAIL_PARKED, &world.parked_passed, error) < 0)
        return -1;
    family->workload.pidfd = fd_release(&passed->fds[1]);
    return 0;
}

int __wrap_inspect_waiting(UNUSED const struct family *family, struct error *error)
{
    return inspect(FAIL_WAITING, &(bool){ false }, error);
}

int __wrap_inspect_ready(UNUSED const struct family *family, const struct ready *ready, struct error *error)
{
    REQUIRE(world.prepared && ready->type == MESSAGE_READY && ready->count <= READY_MAX_NOTES);
    return inspect(FAIL_READY, &world.ready_passed, error);
}

int __wrap_inspect_child(UNUSED const struct host *host, UNUSED const char *name, pid_t pid, UNUSED uid_t id,
                         struct error *error)
{
    REQUIRE(pid == PROXY_PID);
    return inspect(FAIL_PROXY, &world.proxy_passed, error);
}

int __wrap_system_tree_take(UNUSED struct system_trees *trees, UNUSED uint64_t *round, UNUSED struct system_tree **tree,
                            UNUSED struct error *error)
{
    return 1;
}

int __wrap_ids_claim(UNUSED struct ids *ids, UNUSED const struct settings *settings, uid_t *id)
{
    if (fails(FAIL_ID, EADDRINUSE))
        return -1;
    *id = ++world.ids_held;
    return 0;
}

void __wrap_ids_release(UNUSED struct ids *ids, uid_t *id)
{
    REQUIRE(!world.launcher_lives);
    world.ids_held -= *id != 0;
    *id = 0;
}

void __wrap_removals_add(UNUSED struct removals *removals, UNUSED const struct cgroup_place *place, void *owner)
{
    REQUIRE(world.closed);
    sandbox_note_removal(owner, fails(FAIL_CGROUP, EBUSY) ? EBUSY : 0);
}

/* No timer fires until the input says so, which makes a finding repeatable. */
int __wrap_event_add(struct event *event, const struct timeval *timeout)
{
    return __real_event_add(event, timeout ? &(struct timeval){ .tv_sec = 3600 } : NULL);
}

/* What the core hears. */

static void require_limits_were_set(void)
{
    struct limits_message sent;

    REQUIRE(prepare.limits.of[LIMIT_WALL_MS] <= WALL_CEILING_MS);
    REQUIRE(prepare.limits.of[LIMIT_MEMORY_BYTES] <= MEMORY_CEILING_BYTES);
    for (int i = 0; i < LIMIT_COUNT; i++)
        REQUIRE(prepare.limits.of[i] >= limit_specs[i].min && prepare.limits.of[i] <= limit_specs[i].max);
    REQUIRE(recv(world.launcher, &sent, sizeof sent, MSG_DONTWAIT) == sizeof sent && sent.type == MESSAGE_LIMITS);
    REQUIRE(memcmp(&sent.limits, &prepare.limits, sizeof sent.limits) == 0);
}

static void take_hand_over(const struct passed_fds *passed)
{
    bool has_proxy = plan.spec.network == NETWORK_PROXY;

    REQUIRE(world.prepared && world.parked_passed && world.ready_passed && world.proxy_passed == has_proxy);
    REQUIRE(world.ready_while_enrolled && !world.handed_over && !world.launcher_killed);
    REQUIRE(passed->count == (has_proxy ? HANDOVER_COUNT : HANDOVER_PROXY_STATS));
    REQUIRE(inode_of(passed->fds[HANDOVER_TASK]) == world.task_pipe);
    require_granted_spec(prepare.key_id, &plan.spec);
    require_granted_hosts(hosts.rules, world.hosts_given ? hosts.count : 0);
    require_limits_were_set();
    world.handed_over = true;
}

static void take_notice(const union notice *notice, const struct passed_fds *passed)
{
    REQUIRE(!world.refused && (notice->type == NOTICE_CHECKED || passed->count == 0));
    if (notice->type == NOTICE_CHECKED) {
        take_hand_over(passed);
    } else if (notice->type == NOTICE_REFUSED) {
        REQUIRE(!accepted(-1, &notice->refusal.error) && !world.handed_over);
        REQUIRE(world.launcher_killed || !world.launcher_lives);
        world.refused = true;
    } else if (notice->type == NOTICE_GONE) {
        REQUIRE(world.handed_over && is_dead(SUPERVISOR) && (world.proxies == 0 || is_dead(PROXY)));
    } else {
        REQUIRE(notice->type == NOTICE_PARKED && world.parked_passed && !world.prepared);
    }
}

static void settle(void)
{
    static union notice notice;
    struct passed_fds passed;
    ssize_t size = -1;

    REQUIRE(event_base_loop(set.base, EVLOOP_NONBLOCK) >= 0);
    while (!world.closed && (size = channel_receive(world.core, &notice, sizeof notice, &passed, MSG_DONTWAIT)) > 0) {
        take_notice(&notice, &passed);
        passed_fds_close(&passed);
    }
    world.closed |= size == 0;
}

static void on_misbehaved(EVENT_ARGUMENTS(context))
{
    *(bool *)context = true;
}

/* The steps. */

struct input {
    const uint8_t *at, *end;
};

static uint8_t take(struct input *input)
{
    return input->at != input->end ? *input->at++ : 0;
}

#define IN_SPEC(field) offsetof(struct launch_request, spec.field)

static void edit(struct input *input)
{
    static const size_t anchors[] = {
        sizeof(uint32_t),
        offsetof(struct prepare_request, key_id),
        offsetof(struct prepare_request, limits),
        offsetof(struct hosts_request, rules[0].name),
        offsetof(struct hosts_request, rules[1]),
        offsetof(struct hosts_request, rules[1].name),
        offsetof(struct hosts_request, rules[2]),
        offsetof(struct hosts_request, rules[2].name),
        IN_SPEC(network),
        IN_SPEC(connect),
        IN_SPEC(bind),
        IN_SPEC(folder_count),
        IN_SPEC(folders[0].granted),
        IN_SPEC(folders[0].target),
        IN_SPEC(folders[1].use),
        IN_SPEC(folders[1].granted),
        IN_SPEC(folders[1].below),
        IN_SPEC(folders[1].target),
    };
    static const char *const words[] = {
        BARE_KEY, "/",     "/srv",    "/srv/read", "/srv/reader", "/srv/write/a", "/srv/write/..", "/link",
        "/work",  "/proc", "/work/a", "/usr",      "many.test",   "a.many.test",  "amany.test",    "a.one.test",
    };
    uint8_t *place = message.bytes + anchors[take(input) % COUNT(anchors)];
    size_t length = take(input);

    if (length >= 128) {
        const char *word = words[length % COUNT(words)];
        memcpy(place, word, strlen(word) + 1);
        return;
    }
    length %= 16;
    place += take(input);
    size_t repeats = take(input);
    for (size_t i = 0; i < length; i++)
        place[i] = take(input);
    for (size_t i = length; i < length * (1 + repeats); i++)
        place[i] = place[i - length];
}

/* Returns whether the message was edited. */
static bool change(struct input *input, size_t *size)
{
    size_t slack = take(input), edits = take(input) % 8;

    if (slack >= 224)
        *size = MAX(*size + slack, 240) - 240;
    for (size_t i = 0; i < edits; i++)
        edit(input);
    return edits > 0;
}

static size_t honest_request(uint32_t type, unsigned variant)
{
    static const struct folder folders[] = {
        { FOLDER_READ, 0, "/srv/read", "", "/data" },
        { FOLDER_WRITE, 0, "/srv/write", "a", "/work" },
    };
    union request_message *request = memset(&message, 0, sizeof message);
    struct sandbox_spec *spec = &request->launch.spec;

    request->type = type;
    switch (type) {
    case REQUEST_LAUNCH:
        memcpy(request->launch.key_id, GRANTED_KEY, sizeof GRANTED_KEY);
        spec->network = variant % 3;
        spec->connect = (struct port_list){ spec->network == NETWORK_PORTS, { 80 } };
        spec->bind = (struct port_list){ spec->network == NETWORK_PORTS, { 81 } };
        spec->folder_count = variant < 3 ? COUNT(folders) : 0;
        memcpy(spec->folders, folders, sizeof folders);
        return launch_request_size(&request->launch);
    case REQUEST_ALLOW_HOSTS:
        request->hosts.count = 3;
        memcpy(request->hosts.rules, config.keys[0].grant.hosts, 3 * sizeof(struct destination));
        return sizeof request->hosts;
    case REQUEST_PREPARE:
        memcpy(request->prepare.key_id, GRANTED_KEY, sizeof GRANTED_KEY);
        request->prepare.limits = config.keys[0].grant.ceilings;
        return sizeof request->prepare;
    case REQUEST_JOIN:
        return sizeof request->join;
    case REQUEST_KILL_AT:
        request->kill.deadline_us = variant < 2 ? variant : UINT64_MAX;
        return sizeof request->kill;
    default:
        return sizeof request->type;
    }
}

/* Notes a request, if it is one that may come now. */
static bool take_turn(const union request_message *request)
{
    if (request->type == REQUEST_LAUNCH && !world.launched) {
        launch = request->launch;
        world.revoked_before_launch = world.revoked;
        return world.launched = true;
    }
    /* There is no session, so it is refused. No hosts may follow. */
    if (request->type == REQUEST_JOIN && !world.launched)
        return world.launched = world.hosts_given = true;
    if (request->type == REQUEST_ALLOW_HOSTS && world.launched && !world.hosts_given && !world.prepared) {
        hosts = request->hosts;
        return world.hosts_given = true;
    }
    if (request->type == REQUEST_PREPARE && world.launched && !world.prepared) {
        prepare = request->prepare;
        return world.prepared = true;
    }
    return request->type == REQUEST_KILL_AT && world.handed_over;
}

/* The argument is the type in 4 bits, a variant in 3, and whether a descriptor comes along. */
static void send_request(struct input *input, uint8_t argument)
{
    const struct passed_fds passed = { argument >> 7, { world.pidfds[WORKLOAD] } };

    settle(); /* so that both sides agree on whose turn it is */
    size_t right_size = honest_request(argument & 15, argument >> 4 & 7), size = right_size;
    bool edited = change(input, &size);
    if (world.closed || size == 0) /* an empty packet reads as a hang-up, which is a step of its own */
        return;
    bool in_turn = size == right_size && passed.count == 0 && take_turn(&message.request);
    REQUIRE(channel_send_now(world.core, &message, size, &passed) == 0);
    settle();
    REQUIRE(in_turn || world.misbehaved);
    REQUIRE(!in_turn || edited || !world.misbehaved);
    REQUIRE(world.closed == world.misbehaved);
}

/* The argument is the kind in 2 bits, and the number of descriptors in 3. */
static void send_report(struct input *input, uint8_t argument, int channel)
{
    static const struct {
        uint32_t type;
        size_t size;
    } kinds[] = {
        { MESSAGE_PARKED, sizeof(uint32_t) },
        { MESSAGE_READY, offsetof(struct ready, notes[1]) },
        { MESSAGE_FAILED, sizeof(struct failure) },
        { MESSAGE_VERDICT, sizeof(struct verdict) },
    };
    struct passed_fds passed = { argument >> 2 & 7, { world.pidfds[SUPERVISOR] } };
    size_t size = kinds[argument & 3].size;

    for (size_t i = 1; i < COUNT(passed.fds); i++)
        passed.fds[i] = world.pidfds[WORKLOAD];
    memset(&message, 0, sizeof message);
    message.report.type = kinds[argument & 3].type;
    message.report.ready.count = message.report.type == MESSAGE_READY;
    change(input, &size);
    if (channel >= 0 && channel_send_now(channel, &message, size, &passed) == 0 && channel == world.launcher)
        world.ready_while_enrolled |= message.report.type == MESSAGE_READY && !world.revoked;
}

struct timers {
    size_t count;
    struct event *events[8];
};

static int note_timer(UNUSED const struct event_base *base, const struct event *event, void *context)
{
    struct timers *timers = context;

    if (event_get_fd(event) < 0 && timers->count < COUNT(timers->events))
        timers->events[timers->count++] = (struct event *)event;
    return 0;
}

static bool fire_timer(size_t number)
{
    struct timers timers = { 0 };

    event_base_foreach_event(set.base, note_timer, &timers);
    if (timers.count == 0)
        return false;
    event_del(timers.events[number % timers.count]);
    event_active(timers.events[number % timers.count], EV_TIMEOUT, 0);
    settle();
    return true;
}

static void reap_launcher(void)
{
    if (!world.launcher_lives)
        return;
    world.launcher_lives = false;
    sandboxes_note_reaped(&set, LAUNCHER_PID);
}

static void hang_up(unsigned who)
{
    settle();
    world.closed |= who == 0;
    fd_drop(who == 0 ? &world.core : who == 1 ? &world.launcher : &world.proxy);
}

/* A step of 128 or more does not wait for the monitor, which then finds several things at once. */
static void take_step(struct input *input)
{
    uint8_t step = take(input), argument = take(input);

    switch (step % STEP_COUNT) {
    case STEP_REQUEST:
        send_request(input, argument);
        break;
    case STEP_LAUNCHER_REPORT:
        send_report(input, argument, world.launcher);
        break;
    case STEP_PROXY_REPORT:
        send_report(input, argument, world.proxy);
        break;
    case STEP_FAIL:
        world.failing = argument;
        break;
    case STEP_TIMER:
        fire_timer(argument);
        break;
    case STEP_DEATH:
        if (argument < PROCESS_COUNT)
            eventfd_write(world.pidfds[argument], 1);
        else
            reap_launcher();
        break;
    case STEP_HANG_UP:
        hang_up(argument % 3);
        break;
    default:
        world.revoked = true;
        config.key_count = 0;
    }
    if (step < 128)
        settle();
}

/*
 * Does whatever honest parties would still do. A missing check shows only at the hand-over, and without this an input
 * would have to hold both a bad request and every step after it.
 */
static void play_to_hand_over(void)
{
    const uint8_t parked_with_three = 3 << 2, ready = 1;
    struct input unchanged = { 0 };

    if (!world.launched)
        send_request(&unchanged, REQUEST_LAUNCH);
    if (!world.prepared)
        send_request(&unchanged, REQUEST_PREPARE);
    settle();
    if (!world.parked_passed)
        send_report(&unchanged, parked_with_three, world.launcher);
    if (!world.ready_while_enrolled)
        send_report(&unchanged, ready, world.launcher);
    settle();
    send_report(&unchanged, ready, world.proxy);
}

static uint64_t open_descriptors(void)
{
    struct pollfd fds[64];
    uint64_t found = 0;

    for (size_t i = 0; i < COUNT(fds); i++)
        fds[i] = (struct pollfd){ .fd = (int)i };
    REQUIRE(TEMP_FAILURE_RETRY(poll(fds, COUNT(fds), 0)) >= 0);
    for (size_t i = 0; i < COUNT(fds); i++)
        found |= (uint64_t) !(fds[i].revents & POLLNVAL) << i;
    return found;
}

/* However it went, once the core lets go everything is killed and all that the sandbox held is given back. */
static void finish(bool by_shutdown)
{
    settle();
    world.failing = 0;
    world.closed = true;
    if (by_shutdown)
        sandboxes_destroy(&set);
    fd_drop(&world.core);
    settle();
    for (int i = 0; i < 8 && fire_timer(0); i++)
        continue;
    REQUIRE(world.launcher_killed || !world.launcher_lives);
    reap_launcher();
    REQUIRE(set.in_use == 0 && LIST_EMPTY(&set.all) && world.ids_held == 0 && !fire_timer(0));
    REQUIRE((!world.parked_passed || is_dead(SUPERVISOR)) && (world.proxy < 0 || is_dead(PROXY)));
    fd_drop(&world.launcher);
    fd_drop(&world.proxy);
    for (int i = 0; i < PROCESS_COUNT; i++)
        fd_drop(&world.pidfds[i]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct host host = { .launcher = "sallyport-launcher" };
    struct input input = { data, data + size };
    int pair[2];

    if (!set.base) {
        set = (struct sandboxes){ must(event_base_new()), &host, &config, .no_cgroup = true };
        set.core_misbehaved = must(evtimer_new(set.base, on_misbehaved, &world.misbehaved));
    }
    uint64_t open_before = open_descriptors();
    enrol_keys();
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) == 0);
    world = (struct world){ .core = pair[0], .launcher = -1, .proxy = -1 };
    for (int i = 0; i < PROCESS_COUNT; i++)
        world.pidfds[i] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

    requests_serve(&set, pair[1]);
    for (int i = 0; i < MAX_STEPS && input.at < input.end; i++)
        take_step(&input);
    if (size % 5 != 0)
        play_to_hand_over();
    finish(size % 4 == 0);
    REQUIRE(open_descriptors() == open_before);
    return 0;
}
