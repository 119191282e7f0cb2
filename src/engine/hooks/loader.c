/*
 * PHP can load extensions with RTLD_DEEPBIND, which would send them and their libraries, libcurl among them, straight
 * to libc, past the other functions in this folder.
 */
#include "engine/engine.h"

#include <dlfcn.h>

LIBC_OVERRIDE void *dlopen(const char *file, int mode)
{
    void *(*libc_dlopen)(const char *, int) = (void *(*)(const char *, int))dlsym(RTLD_NEXT, "dlopen");
    return libc_dlopen(file, mode & ~RTLD_DEEPBIND);
}
