<?php

declare(strict_types=1);

namespace Yoke\Laravel;

use Illuminate\Foundation\Bootstrap\HandleExceptions;
use Laravel\Octane\ApplicationFactory;
use Laravel\Octane\RequestContext;
use Laravel\Octane\Worker;
use Yoke\Application;
use Yoke\Loop;

/** Drives Octane's worker, which gives each request a copy of the container and resets what the copies share. */
final class Runner
{
    public function __construct(private readonly string $basePath)
    {
    }

    public function run(): void
    {
        // Laravel and its packages look for this to know that they outlive the request.
        $_SERVER['LARAVEL_OCTANE'] = $_ENV['LARAVEL_OCTANE'] = '1';

        $client = new Client();
        $worker = new Worker(new ApplicationFactory($this->basePath), $client);
        $worker->boot();
        if ($worker->application()->hasDebugModeEnabled()) {
            Application::noteDebugMode('Laravel');
        }
        Loop::run(
            static fn () => $worker->handle(...$client->marshalRequest(new RequestContext())),
            // Laravel reports a fatal error as the script ends, which would be too late for this client.
            (new HandleExceptions())->handleShutdown(...),
        );
        $worker->terminate();
    }
}
