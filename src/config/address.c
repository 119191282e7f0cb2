#include "config/address.h"

#include "base/span.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define V4_MAPPED_BITS 96

static bool parse_decimal(const char *text, unsigned long most, unsigned long *value)
{
    *value = strtoul(text, NULL, 10);
    return text[0] && !text[strspn(text, "0123456789")] && *value <= most;
}

static int look_up(struct address *address, const char *host, const char *port, struct addrinfo hints)
{
    struct addrinfo *found;
    hints.ai_socktype = SOCK_STREAM;
    if (getaddrinfo(host, port, &hints, &found) != 0)
        return -EINVAL;
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    *address = (struct address){.length = chosen->ai_addrlen};
    memcpy(&address->v6, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    return 0;
}

int address_parse(struct address *address, const char *text, const char *default_host)
{
    if (strncasecmp(text, ADDRESS_UNIX_PREFIX, strlen(ADDRESS_UNIX_PREFIX)) == 0)
        return address_of_path(address, text + strlen(ADDRESS_UNIX_PREFIX));

    const char *colon = strrchr(text, ':');
    const char *port = colon ? colon + 1 : text;
    unsigned long port_number;
    char host[NI_MAXHOST];
    size_t length = colon ? (size_t)(colon - text) : 0;
    if (!parse_decimal(port, UINT16_MAX, &port_number) || length >= sizeof(host))
        return -EINVAL;
    memcpy(host, text, length);
    host[length] = '\0';

    if (length > 2 && host[0] == '[' && host[length - 1] == ']') {
        host[length - 1] = '\0';
        return look_up(address, host + 1, port, (struct addrinfo){.ai_family = AF_INET6, .ai_flags = AI_NUMERICHOST});
    }
    if (strpbrk(host, ":/[] "))
        return -EINVAL;
    /* getaddrinfo() would read "127.1" and "010.0.0.1" as addresses that nobody meant. */
    if (length > 0 && !host[strspn(host, "0123456789.")] && inet_pton(AF_INET, host, &(struct in_addr){0}) != 1)
        return -EINVAL;
    return look_up(address, length > 0 ? host : default_host, port, (struct addrinfo){0});
}

int address_of_path(struct address *address, const char *path)
{
    size_t length = strlen(path);
    *address = (struct address){.length = sizeof(address->local), .local.sun_family = AF_UNIX};
    if (length == 0 || length >= sizeof(address->local.sun_path))
        return length == 0 ? -EINVAL : -ENAMETOOLONG;
    memcpy(address->local.sun_path, path, length);
    return 0;
}

int address_of_socket(struct address *address, int socket)
{
    *address = (struct address){.length = sizeof(address->local)};
    return getsockname(socket, &address->any, &address->length) < 0 ? -errno : 0;
}

int address_of_peer(struct address *address, int socket)
{
    *address = (struct address){.length = sizeof(address->local)};
    return getpeername(socket, &address->any, &address->length) < 0 ? -errno : 0;
}

const char *address_format(const struct address *address, char text[ADDRESS_TEXT_BYTES])
{
    char host[INET6_ADDRSTRLEN];
    if (address->any.sa_family == AF_INET)
        snprintf(text, ADDRESS_TEXT_BYTES, "%s:%u", inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host)),
                 ntohs(address->v4.sin_port));
    else if (address->any.sa_family == AF_INET6)
        snprintf(text, ADDRESS_TEXT_BYTES, "[%s]:%u", inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof(host)),
                 ntohs(address->v6.sin6_port));
    else
        snprintf(text, ADDRESS_TEXT_BYTES, ADDRESS_UNIX_PREFIX "%s", address->local.sun_path);
    return text;
}

bool address_is_local(const struct address *address)
{
    return address->any.sa_family == AF_UNIX || address_list_contains("127.0.0.0/8,::1", address) == 1;
}

/* A dual-stack socket reports IPv4 peers in this form, so all comparisons use it. */
static struct in6_addr map_to_v6(struct in_addr v4)
{
    struct in6_addr mapped = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(&mapped.s6_addr[V4_MAPPED_BITS / 8], &v4, sizeof(v4));
    return mapped;
}

bool address_parse_ip(struct span text, struct in6_addr *ip)
{
    char copy[INET6_ADDRSTRLEN];
    if (text.length == 0 || text.length >= sizeof(copy) || memchr(text.data, '\0', text.length))
        return false;
    *(char *)mempcpy(copy, text.data, text.length) = '\0';
    struct in_addr v4;
    if (inet_pton(AF_INET, copy, &v4) != 1)
        return inet_pton(AF_INET6, copy, ip) == 1;
    *ip = map_to_v6(v4);
    return true;
}

bool network_parse(struct network *network, struct span item)
{
    char text[INET6_ADDRSTRLEN + sizeof("/128")];
    if (item.length >= sizeof(text))
        return false;
    *(char *)mempcpy(text, item.data, item.length) = '\0';
    const char *slash = strchr(text, '/');
    unsigned long mapped_bits = strchr(text, ':') ? 0 : V4_MAPPED_BITS;
    network->bits = 128 - mapped_bits;
    if (!address_parse_ip((struct span){text, strcspn(text, "/")}, &network->address) ||
        (slash && !parse_decimal(slash + 1, network->bits, &network->bits)))
        return false;
    network->bits += mapped_bits;
    return true;
}

bool network_contains(const struct network *network, const struct in6_addr *ip)
{
    unsigned long bits = network->bits;
    /* "::/0" means every IPv6 address, though the mapped ones lie inside it. */
    if (bits < V4_MAPPED_BITS && IN6_IS_ADDR_V4MAPPED(ip))
        return false;
    size_t bytes = bits / 8;
    return memcmp(ip, &network->address, bytes) == 0 &&
           (bits % 8 == 0 || (ip->s6_addr[bytes] ^ network->address.s6_addr[bytes]) >> (8 - bits % 8) == 0);
}

static bool is_in_network(const struct address *address, const struct network *network)
{
    if (!address || address->any.sa_family == AF_UNIX)
        return false;
    struct in6_addr ip = address->any.sa_family == AF_INET ? map_to_v6(address->v4.sin_addr) : address->v6.sin6_addr;
    return network_contains(network, &ip);
}

int address_list_contains(const char *list, const struct address *address)
{
    bool is_listed = false;
    for (const char *item = list;; item++) {
        size_t length = strcspn(item, ",");
        struct network network;
        if (!network_parse(&network, (struct span){item, length}))
            return -EINVAL;
        is_listed |= is_in_network(address, &network);
        item += length;
        if (!*item)
            return is_listed;
    }
}
