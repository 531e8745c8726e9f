/*
 * syscall-probe [--interrupt] CALL...
 *
 * A CALL is [i386:]NUMBER[,ARGUMENT...]; missing arguments are 0. Each is made in a child of its own, and gives one
 * line: "errno N" (0 for success), "signal N" or "exit N". --interrupt breaks into calls that would wait for ever.
 */
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define ERRNO_MAX 4095
#define NO_ANSWER (-1)

struct call {
    bool i386;
    long number, arguments[6];
};

/* Inline, because the child of a vfork would spoil the return address of libc's syscall(). */
static inline __attribute__((always_inline)) long enter_kernel(const struct call *call)
{
    const long *given = call->arguments;
#ifdef __x86_64__
    long result = call->number;
    if (call->i386) {
        __asm__ volatile("int $0x80" : "+a"(result) : "b"(given[0]), "c"(given[1]), "d"(given[2]) : "memory");
        return (int)result;
    }
    register long r10 __asm__("r10") = given[3], r8 __asm__("r8") = given[4], r9 __asm__("r9") = given[5];
    __asm__ volatile("syscall"
                     : "+a"(result)
                     : "D"(given[0]), "S"(given[1]), "d"(given[2]), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return result;
#else
    register long x0 __asm__("x0") = given[0], x1 __asm__("x1") = given[1], x2 __asm__("x2") = given[2];
    register long x3 __asm__("x3") = given[3], x4 __asm__("x4") = given[4], x5 __asm__("x5") = given[5];
    register long x8 __asm__("x8") = call->number;
    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x8) : "memory");
    return x0;
#endif
}

static struct call parse(char *text)
{
    struct call call = { .i386 = strncmp(text, "i386:", 5) == 0 };

    call.number = strtol(text + (call.i386 ? 5 : 0), &text, 0);
    for (size_t i = 0; i < 6 && *text == ','; i++)
        call.arguments[i] = strtol(text + 1, &text, 0);
    return call;
}

static void on_alarm(int number)
{
    (void)number;
}

static _Noreturn void make_call(const struct call *call, bool interrupt, volatile int *answer)
{
    if (interrupt) {
        sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 50000 }, { 0, 50000 } }, NULL);
    }
    long result = enter_kernel(call);
    *answer = result < 0 && result >= -ERRNO_MAX ? (int)-result : 0;
    _exit(0);
}

int main(int argc, char **argv)
{
    bool interrupt = argc > 1 && strcmp(argv[1], "--interrupt") == 0;
    volatile int *answer = mmap(NULL, sizeof *answer, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

    /* Many children are killed, and none should reach the host's crash handler. */
    if (answer == MAP_FAILED || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return 1;
    for (int i = 1 + interrupt; i < argc; i++) {
        struct call call = parse(argv[i]);
        int status = 0;

        *answer = NO_ANSWER;
        pid_t child = fork();
        if (child == 0)
            make_call(&call, interrupt, answer);
        if (child < 0 || waitpid(child, &status, 0) < 0)
            return 1;
        if (WIFSTOPPED(status)) /* it asked to be traced */
            kill(child, SIGKILL);
        if (*answer != NO_ANSWER)
            printf("errno %d\n", *answer);
        else if (WIFSIGNALED(status))
            printf("signal %d\n", WTERMSIG(status));
        else
            printf("exit %d\n", WEXITSTATUS(status));
    }
    return 0;
}
