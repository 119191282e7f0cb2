/* Name look-ups. libc has none that can be polled, so under `net` each runs on a thread while its request parks. */
#pragma once

/* Once in the host, after calls_startup(). */
void resolver_startup(void);
