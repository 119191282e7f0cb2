/*
 * One request on its fiber, from the moment the worker takes it until nothing of it is left. Work between requests
 * that can run PHP code, a chore, is a request too, without a client. A task is a chore that is in flight and may park.
 */
#pragma once

#include "base/list.h"
#include "engine/fiber.h"
#include "engine/timers.h"
#include "engine/worker.h"

struct response {
    char *head;        /* the final head, once it is written */
    bool is_committed; /* the gateway has seen the final head, so the status can no longer change */
    bool is_stream;
    bool is_finished; /* the slot is given up; PHP may go on */
    bool is_broken;   /* some output could not be delivered */
    uint16_t forced_status;
};

/* How it went, which decides the status and what it means for the worker. */
struct outcome {
    const char *failure; /* not NULL if it came apart; says how */
    bool is_neutral;     /* it says nothing of the worker's health, unless there is a failure too */
    bool ran_out_of_memory;
    bool ended_in_internal_call;
    bool asked_for_exit;
    bool was_cancelled;
    bool lost_its_client;
    bool lost_its_caller; /* it is a task, and was thrown its cancellation */
    uint8_t expiries;
    enum channel_ending ending;
};

/* The innermost call in which a wait may park: see hooks/calls.h. */
struct hooked_call {
    const zend_execute_data *frame;
    uint8_t kind;
    bool was_cut;
};

struct request {
    struct fiber fiber;
    char *head; /* a private copy, since the slot can be given up early. Kept while the fiber is pooled */
    size_t head_capacity;

    /* From here to `state`, all is cleared for each request. */
    void (*chore)(void);
    struct task *task;         /* NULL unless it is one */
    struct promises *promises; /* NULL until it starts a task */
    struct channel_job job;
    struct wire_request http;
    struct wire_fields fields;
    uint64_t taken_ns;
    uint64_t deadline_ns;
    double start_time;

    struct list by_age;
    struct list in_line; /* ready to run, or waiting in some line */
    struct timer timer;
    bool is_woken;
    uint32_t no_park_depth;
    uint32_t lock_wait_depth; /* while above 0, a blocking sleep is taken for a wait for some lock */
    uint32_t refused_suspends;
    struct {
        int descriptor;
        ino_t inode; /* 0 if there is none */
    } cut_socket;
    struct {
        size_t length; /* 0 if there is none */
        const zend_execute_data *frame;
    } session_write;

    struct hooked_call call;
    int last_socket;    /* the one that such a call last waited on */
    uint64_t serial;    /* tells it from the worker's other requests; 0 until that is needed */
    struct list grants; /* its turns at connections and pools: see connections/lock.h */
    struct lock *awaited_lock;
    const struct request *awaited_request; /* the one that has its session open, unless it is woken */
    uint32_t awaited_task;                 /* 1 + the slot of the one task that it awaits, unless it is woken */

    struct response response;
    struct outcome outcome;

    alignas(16) char state[]; /* what state_suspend() saves */
};

/* The request whose code runs now, or NULL. */
extern WORKER_LOCAL struct request *current_request;

/* The same, but NULL also in a chore and in a forked child. */
static inline struct request *request_with_client(void)
{
    return current_request != NULL && current_request->chore == NULL && !worker.is_forked_child ? current_request
                                                                                                : NULL;
}

static inline bool request_is_in_flight(const struct request *request)
{
    return request->chore == NULL || request->task != NULL;
}

/* An error, an exception or the server ended it, and not its own code. */
static inline bool request_came_apart(const struct request *request)
{
    return request->outcome.failure != NULL || request->outcome.is_neutral;
}

struct fiber_role request_fiber_role(void);

/* These prepare a fiber from the pool. */
void request_open(struct request *request, const struct channel_job *job, uint64_t now_ns);
void request_open_chore(struct request *request, void (*chore)(void), uint64_t now_ns);

/* Gives a chore the job that it does. */
void request_adopt_job(struct request *request, const struct channel_job *job);

/* Answers a request for which there is no fiber. */
void request_refuse(struct channel_job *job);

/* Once no PHP code is left to run: counts the request and ends its response. */
void request_conclude(struct request *request);

/* Fills the buffer, unless the body ends first. */
size_t request_read_body(struct request *request, char *buffer, size_t length);

void request_describe(const struct request *request, struct channel_activity *activity);

/* For a log line. */
struct log_field request_id_field(void);
