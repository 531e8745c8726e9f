#include "proxy/parse/socks.h"

enum { METHOD_NONE = 0, COMMAND_CONNECT = 1 };
enum { TYPE_IPV4 = 1, TYPE_NAME = 3, TYPE_IPV6 = 4 };

ssize_t socks_parse_greeting(const uint8_t *data, size_t size)
{
    if (size < 2 || size < 2U + data[1])
        return 0;
    return data[0] == SOCKS_VERSION && memchr(data + 2, METHOD_NONE, data[1]) ? 2 + data[1] : -1;
}

static ssize_t refuse(enum socks_code *refusal, enum socks_code code)
{
    *refusal = code;
    return -1;
}

ssize_t socks_parse_request(const uint8_t *data, size_t size, struct destination *target, enum socks_code *refusal)
{
    if (size < 5)
        return 0;
    if (data[0] != SOCKS_VERSION || data[2] != 0)
        return refuse(refusal, SOCKS_FAILURE);
    if (data[1] != COMMAND_CONNECT)
        return refuse(refusal, SOCKS_BAD_COMMAND);
    uint8_t type = data[3];
    if (type != TYPE_IPV4 && type != TYPE_NAME && type != TYPE_IPV6)
        return refuse(refusal, SOCKS_BAD_ADDRESS);

    const uint8_t *host = data + 4 + (type == TYPE_NAME);
    size_t host_bytes = type == TYPE_NAME ? data[4] : type == TYPE_IPV4 ? 4 : 16;
    size_t whole = (size_t)(host - data) + host_bytes + 2;
    if (size < whole)
        return 0;
    uint16_t port = (uint16_t)(host[host_bytes] << 8 | host[host_bytes + 1]);
    if (port == 0 || (type == TYPE_NAME && destination_from_host((const char *)host, host_bytes, port, target)))
        return refuse(refusal, SOCKS_FAILURE);
    if (type != TYPE_NAME) {
        struct address address = address_from_ipv4(host);
        if (type == TYPE_IPV6)
            memcpy(address.bytes, host, sizeof address.bytes);
        *target = destination_from_address(&address, port);
    }
    return (ssize_t)whole;
}

size_t socks_write_reply(enum socks_code code, const struct destination *missing, uint8_t *out)
{
    const uint8_t plain[10] = { SOCKS_VERSION, (uint8_t)code, 0, TYPE_IPV4 };

    memcpy(out, plain, sizeof plain);
    if (!missing)
        return sizeof plain;
    size_t length = strlen(destination_host_text(missing, (char *)out + 5));
    out[3] = TYPE_NAME;
    out[4] = (uint8_t)length;
    out[5 + length] = (uint8_t)(missing->port >> 8);
    out[6 + length] = (uint8_t)missing->port;
    return 7 + length;
}
