<?php

declare(strict_types=1);

// As much of Yoke's API as the worker scripts and the framework adapters call, on FrankenPHP.

namespace {
    function oxphp_worker(callable $handler): bool
    {
        do {
            $running = frankenphp_handle_request($handler);
        } while ($running);

        return true;
    }

    function oxphp_is_worker(): bool
    {
        return true;
    }

    function oxphp_superglobals_enabled(): bool
    {
        return true;
    }
}

namespace Yoke {
    function working_directory(): string
    {
        return (string) getenv('BENCH_APP');
    }

    function forbid_overlap(): void
    {
    }

    function prefer_dynamic_pool(): void
    {
    }

    /** FrankenPHP would keep each request's function until the worker ends, and the growing heap would cost it time. */
    function register_shutdown_function(callable $callback): void
    {
    }
}
