#include "launcher/syscalls/filter.h"

#include <linux/audit.h>
#include <linux/seccomp.h>

#if defined(__x86_64__) && !defined(__ILP32__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#elif defined(__aarch64__) && defined(__AARCH64EL__)
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#else
#define NATIVE_ARCH 0
#endif

#define X32_BIT 0x40000000U
#define SKIPPED_CALL UINT32_MAX /* what a tracer turns a call into to cancel it */

enum { LISTED = 1, HAS_RULES = 2 };

struct ranges {
    unsigned profile;
    size_t count;
    uint8_t kinds[SYSCALL_NUMBERS + 1];
    uint16_t starts[SYSCALL_NUMBERS + 1];
};

static void emit(struct filter *filter, uint16_t operation, uint32_t operand, size_t if_true, size_t if_false)
{
    if (filter->first == 0 || if_true > UINT8_MAX || if_false > UINT8_MAX)
        abort();
    filter->code[--filter->first] = (struct sock_filter){ operation, (uint8_t)if_true, (uint8_t)if_false, operand };
}

static void emit_load(struct filter *filter, size_t offset)
{
    emit(filter, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
}

static void emit_return(struct filter *filter, uint32_t value)
{
    emit(filter, BPF_RET | BPF_K, value, 0, 0);
}

static void emit_rule(struct filter *filter, const struct rule *rule)
{
    size_t next_rule = filter->first;

    if (rule->action == ACTION_QUIET)
        emit_return(filter, SECCOMP_RET_ERRNO | rule->errnum);
    else
        emit_return(filter, rule->action == ACTION_ALLOW ? SECCOMP_RET_ALLOW : SECCOMP_RET_USER_NOTIF);
    for (size_t i = COUNT(rule->tests); i-- > 0;) {
        const struct test *test = &rule->tests[i];
        if (test->kind == TEST_NONE)
            continue;
        if (test->kind == TEST_ANY_BIT)
            emit(filter, BPF_JMP | BPF_JSET | BPF_K, test->mask, 0, next_rule - filter->first);
        else
            emit(filter, BPF_JMP | BPF_JEQ | BPF_K, test->value, 0, next_rule - filter->first);
        if (test->kind == TEST_EQUALS && test->mask != UINT32_MAX)
            emit(filter, BPF_ALU | BPF_AND | BPF_K, test->mask, 0, 0);
        emit_load(filter, offsetof(struct seccomp_data, args) + test->argument * sizeof(uint64_t));
    }
}

static void emit_leaf(struct filter *filter, const struct ranges *ranges, uint16_t syscall)
{
    emit_return(filter, ranges->kinds[syscall] & LISTED ? SECCOMP_RET_ALLOW : SECCOMP_RET_USER_NOTIF);
    for (size_t i = policy_rule_count; (ranges->kinds[syscall] & HAS_RULES) && i-- > 0;)
        if (policy_rules[i].syscall == syscall && rule_holds_in(&policy_rules[i], ranges->profile))
            emit_rule(filter, &policy_rules[i]);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the logarithm of the number of ranges
static void emit_tree(struct filter *filter, const struct ranges *ranges, size_t low, size_t high)
{
    if (high - low == 1) {
        emit_leaf(filter, ranges, ranges->starts[low]);
        return;
    }
    size_t middle = (low + high) / 2;
    emit_tree(filter, ranges, middle, high);
    size_t upper = filter->first;
    emit_tree(filter, ranges, low, middle);

    size_t distance = upper - filter->first;
    if (distance <= UINT8_MAX) {
        emit(filter, BPF_JMP | BPF_JGE | BPF_K, ranges->starts[middle], distance, 0);
    } else {
        emit(filter, BPF_JMP | BPF_JA, (uint32_t)distance, 0, 0);
        emit(filter, BPF_JMP | BPF_JGE | BPF_K, ranges->starts[middle], 0, 1);
    }
}

static void find_ranges(struct ranges *ranges)
{
    for (size_t i = 0; i < allowlist_count; i++)
        ranges->kinds[allowlist[i]] |= LISTED;
    for (size_t i = 0; i < policy_rule_count; i++)
        if (rule_holds_in(&policy_rules[i], ranges->profile))
            ranges->kinds[policy_rules[i].syscall] |= HAS_RULES;
    for (uint16_t number = 0; number <= SYSCALL_NUMBERS; number++)
        if (number == 0 || ranges->kinds[number] != ranges->kinds[number - 1] || (ranges->kinds[number] & HAS_RULES))
            ranges->starts[ranges->count++] = number;
}

int filter_compile(struct filter *filter, unsigned profile, struct sock_fprog *program)
{
    struct ranges ranges = { .profile = profile };

    if (NATIVE_ARCH == 0) {
        errno = ENOSYS;
        return -1;
    }
    find_ranges(&ranges);
    filter->first = COUNT(filter->code);
    emit_tree(filter, &ranges, 0, ranges.count);

    /* Read upward: another architecture or the x32 entry kills; a skipped call is ENOSYS. */
    emit_return(filter, SECCOMP_RET_KILL_PROCESS);
    emit_return(filter, SECCOMP_RET_ERRNO | ENOSYS);
    emit(filter, BPF_JMP | BPF_JEQ | BPF_K, SKIPPED_CALL, 0, 1);
    emit(filter, BPF_JMP | BPF_JSET | BPF_K, X32_BIT, 0, 3);
    emit_load(filter, offsetof(struct seccomp_data, nr));
    emit_return(filter, SECCOMP_RET_KILL_PROCESS);
    emit(filter, BPF_JMP | BPF_JEQ | BPF_K, NATIVE_ARCH, 1, 0);
    emit_load(filter, offsetof(struct seccomp_data, arch));

    *program =
        (struct sock_fprog){ (unsigned short)(COUNT(filter->code) - filter->first), &filter->code[filter->first] };
    return 0;
}
