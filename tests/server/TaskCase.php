<?php

namespace Yoke\Tests;

/**
 * For tests of the async pool. The application can call `task($closure, ...$args)`, which starts and awaits, and
 * `attempt($closure)`, which turns an exception into 'ShortClassName: message'.
 */
abstract class TaskCase extends ServerTestCase
{
    /** Lets tasks call gate() and note(). */
    protected const HELPERS = ['ASYNC_BOOTSTRAP' => 'helpers.php'];

    private const FUNCTIONS = <<<'PHP'
        function task($closure, ...$args) {
            return attempt(fn () => oxphp_async_await(oxphp_async($closure, ...$args)));
        }
        function attempt($closure) {
            try {
                return $closure();
            } catch (Exception $e) {
                return (new ReflectionClass($e))->getShortName() . ': ' . $e->getMessage();
            }
        }
        PHP;

    /** Serves a handler whose return value is the response, as JSON. There is one task worker unless `env` says more. */
    protected function pool(string $handler, string $boot = '', array $env = [], mixed ...$options): Server
    {
        $env += ['ASYNC_WORKERS' => 1, 'PHP_WORKERS' => 1];
        $handler = "echo json_encode((function () {\n$handler\n})(), JSON_PRESERVE_ZERO_FRACTION);";
        return $this->worker($handler, self::FUNCTIONS . "\n$boot", ...$options, env: $env)
            ->allowTaskDescriptors($env['ASYNC_WORKERS'] + $env['PHP_WORKERS']);
    }

    /** What such a handler returns to its first request. */
    protected function answer(string $handler, string $boot = '', mixed ...$options): mixed
    {
        return $this->pool($handler, $boot, ...$options)->get()->json();
    }

    /** Each pattern may have * for any text. */
    protected function assertAllMatch(array $patterns, array $results): void
    {
        $matched = array_map(
            fn ($pattern, $result) => is_string($pattern) && is_string($result) && fnmatch($pattern, $result, FNM_NOESCAPE) ? $pattern : $result,
            $patterns,
            $results,
        );
        $this->assertSame($patterns, $matched);
    }

    protected function waitUntilNoTaskIsLeft(Server $server): void
    {
        $server->waitForMetric('oxphp_async_tasks_in_flight', 0);
    }
}
