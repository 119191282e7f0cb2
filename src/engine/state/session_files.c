#include "engine/state/session_files.h"

#include "engine/guard.h"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static WORKER_LOCAL const ps_module *php_handler;
static WORKER_LOCAL ps_module in_place_handler;

/* The frame tells the handler's call from one in an error handler that it runs. */
LIBC_OVERRIDE int ftruncate(int descriptor, off_t length)
{
    struct stat status;
    if (length == 0 && current_request != NULL && current_request->session_write.length > 0 &&
        current_request->session_write.frame == EG(current_execute_data) && fstat(descriptor, &status) == 0 &&
        (size_t)status.st_size <= current_request->session_write.length)
        return 0;
    return (int)syscall(SYS_ftruncate, descriptor, length);
}

static zend_result write_in_place(PS_WRITE_ARGS)
{
    struct request *request = current_request;
    if (request == NULL)
        return php_handler->s_write(mod_data, key, val, maxlifetime);
    volatile zend_result result = FAILURE;
    request->session_write.length = ZSTR_LEN(val);
    request->session_write.frame = EG(current_execute_data);
    GUARD_TRY
    {
        result = php_handler->s_write(mod_data, key, val, maxlifetime);
    }
    GUARD_CATCH
    {
        request->session_write.length = 0;
        zend_bailout();
    }
    GUARD_END;
    request->session_write.length = 0;
    return result;
}

const ps_module *session_files_in_place(const ps_module *handler)
{
    if (php_handler == NULL && handler != NULL && strcmp(handler->s_name, "files") == 0) {
        php_handler = handler;
        in_place_handler = *handler;
        in_place_handler.s_write = write_in_place;
    }
    return handler != NULL && handler == php_handler ? &in_place_handler : handler;
}

void session_files_install(void)
{
    if (session_globals == NULL)
        return;
    PS(mod) = session_files_in_place(PS(mod));
    PS(default_mod) = session_files_in_place(PS(default_mod));
}
