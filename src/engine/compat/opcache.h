/* OPcache expects one PHP request for each HTTP request. These reach into it for what it would do between them. */
#pragma once

#include "engine/engine.h"

/* From MINIT: OPcache runs only under SAPI names that it knows. The name is put back once PHP has started. */
void opcache_disguise_sapi(void);

/* After PHP has started: makes sure that the cache is never restarted in this generation. */
void opcache_startup(void);

/* After the worker's PHP request has started. */
void opcache_prepare_worker(void);

/* In classic mode, where OPcache does the rest by itself. */
void opcache_prepare_classic_worker(void);

/* The flags that opcache.enable=0 clears; NULL past the last. */
bool *opcache_enabled_flag(size_t index);

/* Lets files be checked and cached as of this moment. */
void opcache_set_time(time_t now);

/* Asks for a reload if the cache waits for a restart. */
void opcache_check_restart(void);
