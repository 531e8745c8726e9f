#include "daemon/core/audit/key_changes.h"

struct json_object *key_changes(const struct config *older, const struct config *newer)
{
    struct json_object *changes = must(json_object_new_object());
    struct json_object *added = put_array(changes, "keys_added");
    struct json_object *removed = put_array(changes, "keys_removed");
    struct json_object *changed = put_array(changes, "keys_changed");

    for (size_t i = 0; i < older->key_count; i++)
        if (!config_find_key(newer, older->keys[i].public.id))
            append_string(removed, older->keys[i].name);
    for (size_t i = 0; i < newer->key_count; i++) {
        const struct client_key *key = &newer->keys[i], *was = config_find_key(older, key->public.id);
        if (!was)
            append_string(added, key->name);
        else if (strcmp(was->name, key->name) != 0 || !grant_equals(&was->grant, &key->grant))
            append_string(changed, key->name);
    }
    return changes;
}
