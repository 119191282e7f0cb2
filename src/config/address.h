/* Addresses to listen on, and lists of networks, as settings spell them. */
#pragma once

#include "base/span.h"

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/un.h>

#define ADDRESS_UNIX_PREFIX "unix:"
#define ADDRESS_TEXT_BYTES (sizeof(ADDRESS_UNIX_PREFIX) + sizeof(((struct sockaddr_un *)0)->sun_path))

/* What a port without a host stands for. */
#define ADDRESS_PUBLIC_HOST "0.0.0.0"
#define ADDRESS_INTERNAL_HOST "127.0.0.1"

struct address {
    socklen_t length;
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
};

/* Takes `host:port`, `[v6]:port`, `:port`, `port` or `unix:path`. A host name is looked up, IPv4 first. */
int address_parse(struct address *address, const char *text, const char *default_host);
int address_of_path(struct address *address, const char *path);
int address_of_socket(struct address *address, int socket);
int address_of_peer(struct address *address, int socket);

/* Returns `text`, in a form that address_parse() takes. */
const char *address_format(const struct address *address, char text[ADDRESS_TEXT_BYTES]);

/* Whether only this machine can reach it. */
bool address_is_local(const struct address *address);

/* An IPv4 address is held in its IPv6-mapped form. */
struct network {
    struct in6_addr address;
    unsigned long bits;
};

bool address_parse_ip(struct span text, struct in6_addr *ip);

/* An IP address or a CIDR range. */
bool network_parse(struct network *network, struct span item);
bool network_contains(const struct network *network, const struct in6_addr *ip);

/*
 * `list` has IP addresses and CIDR ranges, separated by commas. Returns 1 if `address`, which may be NULL, is in one
 * of them, 0 if not, and -EINVAL if an item is malformed.
 */
int address_list_contains(const char *list, const struct address *address);
