/* One side of a conversation on stdin and stdout. With a count it asks, and prints the seconds taken on stderr. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static void ask(long number)
{
    long reply;

    if (write(STDOUT_FILENO, &number, sizeof number) != sizeof number ||
        read(STDIN_FILENO, &reply, sizeof reply) != sizeof reply || reply != number + 1)
        exit(EXIT_FAILURE);
}

static int answer(void)
{
    long number;

    while (read(STDIN_FILENO, &number, sizeof number) == sizeof number) {
        number++;
        if (write(STDOUT_FILENO, &number, sizeof number) != sizeof number)
            return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

static double seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

int main(int argc, char **argv)
{
    if (argc < 2)
        return answer();
    ask(0); /* the other has started once it answers */
    double began = seconds();
    for (long left = strtol(argv[1], NULL, 10); left > 0; left--)
        ask(left);
    return fprintf(stderr, "%.6f\n", seconds() - began) < 0;
}
