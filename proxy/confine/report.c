#include "proxy/confine/confine.h"

#include "proto/messages/report.h"

#include <stdio.h>

static struct ready ready = { .type = MESSAGE_READY };

static _Noreturn void give_up(int errnum, const char *lead, const char *step)
{
    struct failure failure = {
        .type = MESSAGE_FAILED,
        .kind = FAILURE_ENFORCEMENT,
        .control = CONTROL_NETWORK,
        .errnum = errnum,
        .remedy = "check the daemon's limits and its service's restrictions, and run 'sallyport doctor'",
    };

    snprintf(failure.step, sizeof failure.step, "%s %s", lead, step);
    channel_send(FD_CHANNEL, &failure, sizeof failure, NULL);
    _exit(EXIT_FAILURE);
}

void require(bool holds, const char *step)
{
    if (!holds)
        give_up(errno, "the proxy failed at", step);
}

void confirm(bool holds, const char *finding)
{
    if (!holds)
        give_up(0, "the proxy", finding);
}

static struct note *add_note(const char *key, enum note_kind kind)
{
    struct note *note = &ready.notes[ready.count++];

    *note = (struct note){ .control = CONTROL_NETWORK, .kind = (uint8_t)kind };
    snprintf(note->key, sizeof note->key, "%s", key);
    return note;
}

void measured_number(const char *key, uint64_t value)
{
    add_note(key, NOTE_NUMBER)->number = value;
}

void measured_flag(const char *key, bool value)
{
    add_note(key, NOTE_FLAG)->number = value;
}

void measured_text(const char *key, const char *value)
{
    struct note *note = add_note(key, NOTE_TEXT);

    snprintf(note->text, sizeof note->text, "%s", value);
}

void report_ready(void)
{
    if (channel_send(FD_CHANNEL, &ready, ready_size(&ready), NULL) < 0)
        _exit(EXIT_FAILURE);
}
