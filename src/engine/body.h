/*
 * Where PHP keeps a request's body. Left alone it writes all over 16 KiB to a temporary file, and reads that back in
 * pieces of 8 KiB. A worker lends one request at a time a buffer instead, which is not on PHP's heap.
 */
#pragma once

/* Once in the host. */
void body_startup(void);

/* PHP is about to read the body's first bytes: gives the stream that will hold them the buffer, if that is free. */
void body_lend_buffer(void);

/* Gives the buffer's memory back to the system, unless a request has it. */
void body_trim(void);
