#include "engine/hooks/resolver.h"

#include "base/clock.h"
#include "engine/descriptors.h"
#include "engine/hooks/calls.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <netdb.h>
#include <pthread.h>
#include <sys/eventfd.h>

#define MAX_HOST_LENGTH 255

/* Freed by the later of the thread and the request, which may be cancelled first. */
struct lookup {
    atomic_int holders;
    atomic_bool is_done;
    int done_event;
    char *host;
    char *service;
    struct addrinfo hints;
    struct addrinfo *addresses;
    int error;
};

static int ask_libc(const char *host, const char *service, const struct addrinfo *hints, struct addrinfo **addresses)
{
    return ((__typeof__(&getaddrinfo))dlsym(RTLD_NEXT, "getaddrinfo"))(host, service, hints, addresses);
}

static void let_go(struct lookup *lookup)
{
    if (atomic_fetch_sub(&lookup->holders, 1) > 1)
        return;
    if (lookup->addresses != NULL)
        freeaddrinfo(lookup->addresses);
    close(lookup->done_event);
    free(lookup->host);
    free(lookup->service);
    free(lookup);
}

static void *look_up(void *argument)
{
    struct lookup *lookup = argument;
    lookup->error = ask_libc(lookup->host, lookup->service, &lookup->hints, &lookup->addresses);
    atomic_store(&lookup->is_done, true);
    eventfd_write(lookup->done_event, 1);
    let_go(lookup);
    return NULL;
}

static bool start_thread(struct lookup *lookup)
{
    pthread_t thread;
    pthread_attr_t attributes;
    sigset_t all;
    sigfillset(&all);
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setsigmask_np(&attributes, &all);
    int error = pthread_create(&thread, &attributes, look_up, lookup);
    pthread_attr_destroy(&attributes);
    return error == 0;
}

static bool is_worth_a_thread(const char *host)
{
    enum call_kind kind = call_current_kind();
    struct in6_addr address;
    return (kind == CALL_CONNECT || kind == CALL_EXCHANGE || kind == CALL_QUERY) && hooks_include(HOOK_NET) &&
           scheduler_can_park() && host != NULL && inet_pton(AF_INET, host, &address) != 1 &&
           inet_pton(AF_INET6, host, &address) != 1;
}

LIBC_OVERRIDE int getaddrinfo(const char *restrict host, const char *restrict service,
                              const struct addrinfo *restrict hints, struct addrinfo **restrict addresses)
{
    if (hints == NULL || !is_worth_a_thread(host))
        return ask_libc(host, service, hints, addresses);
    struct lookup *lookup = pemalloc(sizeof(*lookup), true);
    *lookup = (struct lookup){
        .holders = 2,
        .done_event = eventfd(0, EFD_CLOEXEC),
        .host = pestrdup(host, true),
        .service = service != NULL ? pestrdup(service, true) : NULL,
        .hints = *hints,
    };
    if (lookup->done_event < 0 || !start_thread(lookup))
        look_up(lookup);
    int error = EAI_AGAIN;
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): we are still one of its holders
    struct pollfd done = {lookup->done_event, POLLIN, 0};
    for (enum wait_result result = WAIT_WOKEN; !atomic_load(&lookup->is_done) && result != WAIT_CANCELLED;) {
        result = descriptors_wait(&done, 1, CLOCK_NEVER, WAIT_OVERLAPPING, false);
        if (result == WAIT_REFUSED)
            ppoll(&done, 1, NULL, NULL);
    }
    if (atomic_load(&lookup->is_done)) {
        error = lookup->error;
        *addresses = lookup->addresses;
        lookup->addresses = NULL;
    }
    let_go(lookup);
    return error;
}

struct question {
    zend_string *host;
    bool wants_all;
    zval *answer;
};

static void answer_question(void *argument)
{
    const struct question *question = argument;
    const struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
    zval *return_value = question->answer;
    struct addrinfo *found;
    if (getaddrinfo(ZSTR_VAL(question->host), NULL, &hints, &found) != 0) {
        if (question->wants_all)
            RETURN_FALSE;
        RETURN_STR_COPY(question->host);
    }
    if (question->wants_all)
        array_init(return_value);
    for (const struct addrinfo *entry = found; entry != NULL; entry = question->wants_all ? entry->ai_next : NULL) {
        char text[INET_ADDRSTRLEN];
        inet_ntop(AF_INET, &((const struct sockaddr_in *)entry->ai_addr)->sin_addr, text, sizeof(text));
        if (question->wants_all)
            add_next_index_string(return_value, text);
        else
            RETVAL_STRING(text);
    }
    freeaddrinfo(found);
}

/* PHP's own functions look up into a buffer that is the worker's, so they cannot park. They keep the odd cases. */
static ZEND_NAMED_FUNCTION(get_host_by_name)
{
    const zval *host = ZEND_NUM_ARGS() == 1 ? ZEND_CALL_ARG(execute_data, 1) : &EG(uninitialized_zval);
    if (!scheduler_can_park() || Z_TYPE_P(host) != IS_STRING || Z_STRLEN_P(host) == 0 ||
        Z_STRLEN_P(host) > MAX_HOST_LENGTH || strlen(Z_STRVAL_P(host)) != Z_STRLEN_P(host)) {
        call_wrapped(execute_data)->original(INTERNAL_FUNCTION_PARAM_PASSTHRU);
        return;
    }
    bool wants_all = zend_string_equals_literal(EX(func)->common.function_name, "gethostbynamel");
    if (call_run(CALL_CONNECT, answer_question, &(struct question){Z_STR_P(host), wants_all, return_value}) ==
        CALL_DIED)
        zend_bailout();
}

void resolver_startup(void)
{
    static const char *const names[] = {"gethostbyname", "gethostbynamel"};
    for (size_t i = 0; i < ARRAY_LENGTH(names) && hooks_include(HOOK_NET); i++)
        call_wrap_builtin(zend_hash_str_find_ptr(CG(function_table), names[i], strlen(names[i])), get_host_by_name,
                          (struct wrapped){.kind = CALL_CONNECT});
}
