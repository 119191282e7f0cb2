/* The list in TRUSTED_PROXIES. */
#pragma once

#include "config/address.h"

enum trust {
    TRUST_NONE,
    TRUST_PROXY,
    TRUST_CLOUDFLARE,
};

/* All zeros trusts nobody. */
struct trust_list {
    struct trusted_network *networks;
    size_t count;
    bool has_unix;
};

/* `text` is in lower case, with one comma between items. Free the list even after -EINVAL. */
int trust_list_parse(struct trust_list *list, const char *text);
void trust_list_free(struct trust_list *list);

/* `address` is NULL for the peer of a Unix socket. */
enum trust trust_list_find(const struct trust_list *list, const struct in6_addr *address);
