<?php

declare(strict_types=1);

namespace Yoke;

use OxPHP\Server\Worker;

/** The request loop for an application whose services hold the current request, as a framework's container does. */
final class Loop
{
    /**
     * @param \Closure(): void $handle serves one request, and resets the services
     * @param (\Closure(): void)|null $abandon runs at the shutdown of a request whose handler did not return
     */
    public static function run(\Closure $handle, ?\Closure $abandon = null): void
    {
        if (!oxphp_superglobals_enabled()) {
            throw new \LogicException('Frameworks read the request from superglobals: unset SUPERGLOBALS_ENABLED');
        }
        forbid_overlap();
        prefer_dynamic_pool();

        // Under PHP-FPM a request's $_SERVER has what the bootstrap added, such as the contents of .env.
        $server = $_SERVER;

        // exit, a timeout or a fatal error skips every `finally` and reset, so the services may still hold that
        // request's user. Shutdown functions do run.
        /** @var bool $returned */
        $returned = false;
        $atShutdown = static function () use (&$returned, $abandon): void {
            if (!$returned) {
                Worker::current()->scheduleExit();
                $abandon?->__invoke();
            }
        };

        oxphp_worker(static function () use ($handle, $server, $atShutdown, &$returned): void {
            $returned = false;
            register_shutdown_function($atShutdown);
            $_SERVER += $server;
            Application::nameFrontController();
            $handle();
            $returned = true;
        });
    }
}
