#include "daemon/core/audit/recover.h"

#include <fcntl.h>
#include <inttypes.h>

static void note_damage(struct recovery *recovery, uint64_t segment, const char *finding)
{
    char name[SEGMENT_NAME_BYTES];

    if (recovery->damaged)
        return;
    segment_name(segment, name);
    error_invalid(&recovery->damage, "%s: %s", name, finding);
    recovery->damaged = true;
}

static void check_sealed_record(struct chain *chain, struct recovery *recovery)
{
    const struct seal *seal = &recovery->seal;
    auto_segment_reader struct segment_reader reader = { segment_open(chain->state->log, seal->place.segment, O_RDONLY),
                                                         seal->place.offset };
    struct audit_link previous, own;
    struct bytes line;
    struct error error;

    if (segment_read_line(&reader, &line) != LINE_WHOLE || audit_record_check(&line, &previous, &own, &error) < 0 ||
        !audit_link_equal(&own, &seal->last)) {
        error_invalid(&error, "record %" PRIu64 ", which the seal names, was removed, moved or changed",
                      seal->last.seq);
        note_damage(recovery, seal->place.segment, error.message);
    }
    chain->end = (struct audit_place){ seal->place.segment, reader.offset };
}

static void follow_segment(struct chain *chain, bool is_last, struct recovery *recovery)
{
    uint64_t segment = chain->end.segment;
    auto_segment_reader struct segment_reader reader = { segment_open(chain->state->log, segment, O_RDONLY),
                                                         chain->end.offset };
    enum segment_line kind = LINE_FAILED;
    struct audit_link previous, own;
    struct bytes line;
    struct error error;

    for (; reader.fd >= 0 && (kind = segment_read_line(&reader, &line)) == LINE_WHOLE;
         chain->end.offset = reader.offset) {
        if (audit_record_check(&line, &previous, &own, &error) < 0) {
            note_damage(recovery, segment, error.message);
            continue;
        }
        if (!audit_link_equal(&previous, &chain->last))
            note_damage(recovery, segment, "a record after the seal does not follow the one before it");
        if (own.seq > chain->last.seq) {
            chain->last = own;
            chain->last_place = chain->end;
            recovery->unsealed++;
        }
    }
    if (kind == LINE_FAILED)
        note_damage(recovery, segment, strerror(errno));
    else if (kind == LINE_TORN && !is_last)
        note_damage(recovery, segment, "it ends in the middle of a record");
    else if (kind == LINE_TORN && !recovery->damaged)
        recovery->torn_bytes = line.size;
}

/* The first seal comes before the first segment, so that a log without one has lost it. */
static void find_seal(struct chain *chain, const char *seal_path, const struct segment_list *list, struct recovery *out)
{
    const struct private_key *key = &chain->state->receipt_key;

    if (list->count == 0 && faccessat(chain->state->log, SEAL_NAME, F_OK, 0) < 0) {
        seal_store(chain->state->log, &out->seal, key);
    } else if (seal_load_file(seal_path, &key->public, &out->seal, &out->damage) < 0) {
        out->damaged = true;
        out->seal.first_seq = list->count > 0 ? list->numbers[0] : 1;
        chain->end.segment = list->count > 0 ? list->numbers[list->count - 1] : 1;
    } else if (out->seal.last.seq > 0) {
        check_sealed_record(chain, out);
    }
}

void chain_recover(struct chain *chain, const char *seal_path, struct recovery *out)
{
    auto_segment_list struct segment_list list;

    *out = (struct recovery){ .seal = SEAL_OF_EMPTY_LOG };
    chain->end = (struct audit_place){ 1, 0 };
    if (segment_list_read(chain->state->log, &list) < 0) {
        error_invalid(&out->damage, "cannot list the segments: %s", strerror(errno));
        out->damaged = true;
    }
    find_seal(chain, seal_path, &list, out);
    out->tail = chain->end;
    chain->last = out->seal.last;
    chain->last_place = out->seal.place;

    bool has_oldest = out->seal.last.seq == 0;
    for (size_t i = 0; i < list.count; i++) {
        has_oldest |= list.numbers[i] == out->seal.first_seq;
        if (list.numbers[i] > chain->end.segment)
            chain->end = (struct audit_place){ list.numbers[i], 0 };
        if (list.numbers[i] == chain->end.segment)
            follow_segment(chain, i + 1 == list.count, out);
    }
    if (!has_oldest)
        note_damage(out, out->seal.first_seq, "the oldest segment was removed");
    if (chain->end.offset == 0 && chain->end.segment != chain->last.seq + 1)
        note_damage(out, chain->end.segment, "the records before this segment are missing");

    chain->torn = out->torn_bytes > 0;
    if (out->damaged) {
        chain->last.seq = MAX(chain->last.seq, list.count > 0 ? list.numbers[list.count - 1] : 0);
        chain->end = (struct audit_place){ chain->last.seq + 1, 0 };
    }
}
