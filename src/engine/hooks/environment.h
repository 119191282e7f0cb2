/* The environment as a worker's code, its libraries and its child processes see it. Threads each have their own. */
#pragma once

/* Once in the host. */
void environment_startup(void);

/* Both are for the calling worker. The array stays the caller's, and must last until another is set. */
char **environment_get(void);
void environment_set(char **entries);
