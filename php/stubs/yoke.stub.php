<?php

// What Yoke adds to PHP, for editors and static analysis. Do not include this file at run time.

declare(strict_types=1);

namespace {
    /**
     * Calls the handler once for each request until the worker is told to stop, then returns true.
     *
     * @param callable(): mixed $handler
     * @throws \OxPHP\Server\Exception\InvalidServeContextException if the loop is already running
     */
    function oxphp_worker(callable $handler): bool
    {
    }

    /** Whether the script runs in worker mode. */
    function oxphp_is_worker(): bool
    {
    }

    /** The worker's slot in the pool, counted from 0. Its replacement gets the same number. */
    function oxphp_worker_id(): int
    {
    }

    /**
     * The value of this response's X-Request-ID header, or '' outside a request.
     *
     * @phpstan-impure
     */
    function oxphp_request_id(): string
    {
    }

    /**
     * Facts about the server and this worker. `request_time` is 0.0 during the bootstrap.
     *
     * @return array{
     *     version: string,
     *     worker_id: int,
     *     request_time: float,
     *     worker_mode: bool,
     *     document_root: ?string,
     *     runtime_hooks: list<string>,
     * }
     * @phpstan-impure
     */
    function oxphp_server_info(): array
    {
    }

    /** The value of the SUPERGLOBALS_ENABLED setting. */
    function oxphp_superglobals_enabled(): bool
    {
    }

    /** Parks this request for a time, during which the worker may run others. */
    function oxphp_sleep(float $seconds): void
    {
    }

    /** Like oxphp_sleep(), in microseconds. */
    function oxphp_usleep(int $microseconds): void
    {
    }

    /**
     * Runs the closure on a task worker, with copies of the arguments and of what it captured.
     *
     * @return positive-int the id of a promise, which this request can await once
     * @throws \OxPHP\Async\AsyncException if something cannot be sent, or the pool is full or off
     * @phpstan-impure
     */
    function oxphp_async(\Closure $closure, mixed ...$args): int
    {
    }

    /**
     * Parks this request until the task has ended, and returns its result. A timeout of 0 or null is no limit.
     *
     * @throws \OxPHP\Async\TimeoutException after cancelling the task
     * @throws \OxPHP\Async\AsyncException if the task failed
     * @phpstan-impure
     */
    function oxphp_async_await(int $promise_id, ?float $timeout = 0.0): mixed
    {
    }

    /**
     * Awaits each in turn, with the timeout for each. The first failure or timeout cancels the rest.
     *
     * @param array<int> $promise_ids
     * @return array<int, mixed> the results by id
     * @throws \OxPHP\Async\AsyncException
     * @phpstan-impure
     */
    function oxphp_async_await_all(array $promise_ids, ?float $timeout = 0.0): array
    {
    }

    /**
     * Awaits the first to end, and throws if that one failed. The others can still be awaited.
     *
     * @param array<int> $promise_ids
     * @return array{id: int, value: mixed}
     * @throws \OxPHP\Async\AsyncException
     * @phpstan-impure
     */
    function oxphp_async_await_race(array $promise_ids, ?float $timeout = 0.0): array
    {
    }

    /**
     * Awaits the first to succeed. Those that failed before it are consumed, and the others can still be awaited.
     *
     * @param array<int> $promise_ids
     * @return array{id: int, value: mixed}
     * @throws \OxPHP\Async\AggregateAsyncException if all failed
     * @throws \OxPHP\Async\AsyncException
     * @phpstan-impure
     */
    function oxphp_async_await_any(array $promise_ids, ?float $timeout = 0.0): array
    {
    }

    /**
     * Completes the response while the script goes on; later output is dropped. False if it was already complete.
     *
     * @phpstan-impure
     */
    function oxphp_finish_request(): bool
    {
    }

    /**
     * Whether the response has become a stream.
     *
     * @phpstan-impure
     */
    function oxphp_is_streaming(): bool
    {
    }

    /**
     * Makes the response a stream without sending anything yet. False if the response is complete.
     *
     * @phpstan-impure
     */
    function oxphp_stream_start(): bool
    {
    }

    /**
     * Makes the response a stream and sends what the output buffers hold. False if the response is complete.
     *
     * @phpstan-impure
     */
    function oxphp_stream_flush(): bool
    {
    }

    /**
     * PHP-FPM's name for oxphp_finish_request().
     *
     * @phpstan-impure
     */
    function fastcgi_finish_request(): bool
    {
    }

    /**
     * The request's headers, by name.
     *
     * @return array<string, string>
     * @phpstan-impure
     */
    function getallheaders(): array
    {
    }

    /**
     * Another name for getallheaders().
     *
     * @return array<string, string>
     * @phpstan-impure
     */
    function apache_request_headers(): array
    {
    }

    /**
     * Sends the headers set so far under this status, and returns the status, or 0 if they cannot be sent. After a
     * 1xx, such as 103 Early Hints, the headers stay in place for the final response and can still be changed.
     *
     * @phpstan-impure
     */
    function headers_send(int $status = 200): int
    {
    }
}

namespace Yoke {
    /**
     * An object that belongs to the current request alone: keep its data there, or use it as a WeakMap key.
     *
     * @phpstan-impure
     */
    function context(): \stdClass
    {
    }

    /**
     * Makes this worker take a request only when it has none in flight, whatever WORKER_MAX_CONCURRENCY is.
     *
     * @throws \Error outside a worker's bootstrap
     */
    function forbid_overlap(): void
    {
    }

    /**
     * Lets the pool shrink while it is idle and grow again, unless PHP_WORKERS gives its size.
     *
     * @throws \Error outside a worker's bootstrap
     */
    function prefer_dynamic_pool(): void
    {
    }

    /** The folder that yoke was started in, or that of the application it found, with symbolic links resolved. */
    function working_directory(): string
    {
    }

    /**
     * Lends each request a connection of its own, and takes it back when the request ends. Make it at bootstrap.
     *
     * @template T
     */
    final class Pool
    {
        /**
         * @param callable(): T $factory opens a connection, and returns it or an object around it
         * @param int $size the most connections that this worker will have open
         * @param float $maxIdleSeconds how long one may go unused before it is closed
         */
        public function __construct(callable $factory, int $size, float $maxIdleSeconds = 60.0)
        {
        }

        /**
         * The current request's connection, the same each time. Parks while all are out.
         *
         * @return T
         * @throws ConnectionException if the wait could never end
         */
        public function get(): mixed
        {
        }

        /** Gives the current request's connection back early. */
        public function release(): void
        {
        }
    }

    /** A request cannot have its turn at a shared connection or a pool. */
    final class ConnectionException extends \RuntimeException
    {
    }
}

namespace OxPHP\Server {
    /** The worker that runs this script. It cannot be constructed or cloned. */
    final class Worker
    {
        private function __construct()
        {
        }

        /** The same object for as long as the worker lives. */
        public static function current(): self
        {
        }

        /** The same as oxphp_is_worker(). */
        public static function isWorkerMode(): bool
        {
        }

        /** The same as oxphp_worker_id(). */
        public function id(): int
        {
        }

        /** When this worker started, as a Unix time. */
        public function startTime(): float
        {
        }

        /**
         * How many requests this worker has begun, the current one included.
         *
         * @phpstan-impure
         */
        public function requestCount(): int
        {
        }

        /**
         * The bytes in use on PHP's heap.
         *
         * @phpstan-impure
         */
        public function memoryUsage(): int
        {
        }

        /**
         * The resident bytes of the whole process.
         *
         * @phpstan-impure
         */
        public function rss(): int
        {
        }

        /** WORKER_MAX_MEMORY_MIB in bytes, or 0 if it sets no limit. */
        public function maxMemoryBytes(): int
        {
        }

        /** Ends the loop after the current request. A fresh worker takes over. */
        public function scheduleExit(): void
        {
        }

        /**
         * Whether the loop is about to end, at the script's wish or the server's.
         *
         * @phpstan-impure
         */
        public function isExitScheduled(): bool
        {
        }

        /**
         * Why the loop ends, or null while no exit is pending.
         *
         * @return 'scheduled'|'max_memory'|'error'|null
         * @phpstan-impure
         */
        public function exitReason(): ?string
        {
        }

        /**
         * The same loop as oxphp_worker().
         *
         * @param callable(): mixed $handler
         * @throws Exception\InvalidServeContextException if the loop is already running, or outside worker mode
         */
        public function serve(callable $handler): void
        {
        }
    }
}

namespace OxPHP\Async {
    /** A task could not be started, failed, or was cancelled. */
    class AsyncException extends \Exception
    {
    }

    /** An await ran out of time. Only oxphp_async_await_any() fills the two lists. */
    class TimeoutException extends AsyncException
    {
        /** @return array<int, \Throwable> by promise id, for the tasks that had failed by then */
        public function getPartialErrors(): array
        {
        }

        /** @return list<int> */
        public function getCancelledPromiseIds(): array
        {
        }
    }

    /** Every task given to oxphp_async_await_any() failed. All is in the order of its argument. */
    class AggregateAsyncException extends AsyncException
    {
        /** @return list<\Throwable> */
        public function getErrors(): array
        {
        }

        /** @return array<int, \Throwable> by promise id */
        public function getErrorMap(): array
        {
        }

        /** @return list<int> */
        public function getPromiseIds(): array
        {
        }
    }

    /** Never thrown, since tasks get copies. Code written for OxPHP may name it. */
    class BorrowException extends \Exception
    {
    }
}

namespace OxPHP\Server\Exception {
    /** The request loop was entered where it cannot run. */
    final class InvalidServeContextException extends \RuntimeException
    {
    }
}
