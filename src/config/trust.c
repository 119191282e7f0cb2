#include "config/trust.h"

#include "base/memory.h"

#include <errno.h>

#define PRIVATE "unix,10.0.0.0/8,172.16.0.0/12,192.168.0.0/16,127.0.0.0/8,169.254.0.0/16,::1,fc00::/7,fe80::/10"
#define CLOUDFLARE                                                                                              \
    "103.21.244.0/22,103.22.200.0/22,103.31.4.0/22,104.16.0.0/13,104.24.0.0/14,108.162.192.0/18,131.0.72.0/22," \
    "141.101.64.0/18,162.158.0.0/15,172.64.0.0/13,173.245.48.0/20,188.114.96.0/20,190.93.240.0/20,"             \
    "197.234.240.0/22,198.41.128.0/17,2400:cb00::/32,2405:8100::/32,2405:b500::/32,2606:4700::/32,"             \
    "2803:f800::/32,2a06:98c0::/29,2c0f:f248::/32"

struct trusted_network {
    struct network network;
    enum trust trust;
};

static bool add_network(struct trust_list *list, struct span item, enum trust trust)
{
    struct network network;
    if (!network_parse(&network, item))
        return false;
    list->networks = memory_require(reallocarray(list->networks, list->count + 1, sizeof(*list->networks)));
    list->networks[list->count++] = (struct trusted_network){network, trust};
    return true;
}

static int add_all(struct trust_list *list, const char *text, enum trust trust)
{
    for (;; text++) {
        struct span item = {text, strcspn(text, ",")};
        if (span_equals(item, SPAN("private")))
            add_all(list, PRIVATE, TRUST_PROXY);
        else if (span_equals(item, SPAN("cloudflare")))
            add_all(list, CLOUDFLARE, TRUST_CLOUDFLARE);
        else if (span_equals(item, SPAN("unix")))
            list->has_unix = true;
        else if (!add_network(list, item, trust))
            return -EINVAL;
        text += item.length;
        if (!*text)
            return 0;
    }
}

int trust_list_parse(struct trust_list *list, const char *text)
{
    *list = (struct trust_list){0};
    return add_all(list, text, TRUST_PROXY);
}

void trust_list_free(struct trust_list *list)
{
    free(list->networks);
    *list = (struct trust_list){0};
}

enum trust trust_list_find(const struct trust_list *list, const struct in6_addr *address)
{
    enum trust found = !address && list->has_unix ? TRUST_PROXY : TRUST_NONE;
    for (size_t i = 0; address && i < list->count; i++) {
        if (list->networks[i].trust > found && network_contains(&list->networks[i].network, address))
            found = list->networks[i].trust;
    }
    return found;
}
