/*
 * What `echo` calls. It does as PHP's output layer does, without that layer's set-up for each small piece and its two
 * copies of a large one, and it keeps the string alive while the request waits for its client.
 */
#pragma once

/* Once in the host. */
void echo_startup(void);
